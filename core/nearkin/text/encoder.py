"""Runs a pretrained sentence encoder, whose ONNX graph and tokenizer are stored in a version."""

from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Floats
from nearkin.errors import InputError
from nearkin.scoring.onnx_graph import checked_session

# The names that an ONNX graph's inputs and outputs may have.
INPUTS = "input_ids", "attention_mask", "token_type_ids"
OUTPUTS = "sentence_embedding", "last_hidden_state", "token_embeddings"  # in order of preference
_MOST_TOKENS = 64  # cost grows with length, and a title and its first attributes say the most


@dataclass(frozen=True, eq=False)
class SentenceEncoder:
    name: str
    graph: NDArray[np.uint8]  # ONNX
    tokenizer: NDArray[np.uint8]  # tokenizer.json
    pools_first_token: bool = False  # CLS pooling instead of mean pooling
    query_prompt: str = ""  # some encoders were trained with a prefix before each text
    item_prompt: str = ""

    def of_query(self, text: str) -> Floats:
        return self._encoded(self.query_prompt + text)

    def of_item(self, text: str) -> Floats:
        return self._encoded(self.item_prompt + text)

    def knows(self, word: str) -> bool:
        """Whether the word is a single token in the encoder's vocabulary."""
        return len(self._tokenizer.encode(word, add_special_tokens=False).ids) == 1

    def is_same(self, other: "SentenceEncoder") -> bool:
        """Whether both give an item the same vector, whatever they are called."""
        return (
            self.pools_first_token == other.pools_first_token
            and self.item_prompt == other.item_prompt
            and np.array_equal(self.tokenizer, other.tokenizer)
            and np.array_equal(self.graph, other.graph)
        )

    def _encoded(self, text: str) -> Floats:
        """The text's unit vector. Not batched: in a quantized graph, texts affect each other."""
        text = text.encode(errors="replace").decode()  # the tokenizer refuses half a surrogate pair
        ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        available = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        inputs = {name: available[name] for name in self.input_names}
        [[vector]] = self._session.run([self.output_name], inputs)
        if vector.ndim == 2:  # (tokens, dim)
            vector = vector[0] if self.pools_first_token else vector.mean(axis=0)
        return np.asarray(vector / max(np.linalg.norm(vector), 1e-30), np.float32)

    @cached_property
    def dim(self) -> int:
        return len(self.of_item("a"))

    @cached_property
    def input_names(self) -> list[str]:
        return [node.name for node in self._session.get_inputs()]

    @cached_property
    def output_name(self) -> str | None:
        names = [node.name for node in self._session.get_outputs()]
        return next((name for name in OUTPUTS if name in names), None)

    @cached_property
    def _session(self) -> Any:
        return checked_session(self.graph.tobytes())

    @cached_property
    def _tokenizer(self) -> Any:
        tokenizers = import_extra("tokenizers", self.name)
        tokenizer = tokenizers.Tokenizer.from_str(self.tokenizer.tobytes().decode())
        tokenizer.padding = None
        tokenizer.truncation = tokenizers.Truncation(_MOST_TOKENS)
        return tokenizer.compile()


def import_extra(module: str, encoder: str) -> Any:
    """Import a package of `nearkin[text]`, which the `encoder` of that name needs."""
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            f"The text encoder {encoder} needs the package {module}. "
            "Run `pip install 'nearkin[text]'`."
        ) from None
