"""Fetches a sentence encoder from a folder or from the Hugging Face hub, and checks it."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from nearkin.errors import InputError, NearkinError
from nearkin.text.encoder import INPUTS, SentenceEncoder, import_extra

_EXAMPLE = "Xenova/all-MiniLM-L6-v2"
_TOKENIZER = "tokenizer.json"
_GRAPHS = (  # in order of preference; a quantized one is a quarter of the size, and faster
    "onnx/model_quantized.onnx",
    "onnx/model_quint8_avx2.onnx",
    "onnx/model.onnx",
    "model_quantized.onnx",
    "model.onnx",
)
_POOLING = "1_Pooling/config.json"
_PROMPTS = "config_sentence_transformers.json"

_FindFile: TypeAlias = Callable[[str], Path | None]  # a file's name -> its local path, or None


def load_encoder(name: str) -> SentenceEncoder:
    """The encoder in the folder `name`, or else the hub's model of that name.

    Raises `InputError` for a model that is missing, out of reach, or no sentence encoder.
    """
    import_extra("tokenizers", name)  # fail before any download
    find = _finder_in_folder(Path(name)) if Path(name).is_dir() else _finder_on_hub(name)
    tokenizer = find(_TOKENIZER)
    graph = _preferred_graph(find)
    if tokenizer is None or graph is None:
        lacking = _TOKENIZER if tokenizer is None else "onnx/model.onnx"
        raise _no_sentence_encoder(name, f"it has no file {lacking}")
    try:
        prompts = _read_settings(find(_PROMPTS)).get("prompts") or {}
        pooling = _read_settings(find(_POOLING))
        encoder = SentenceEncoder(
            name,
            np.fromfile(graph, np.uint8),
            np.fromfile(tokenizer, np.uint8),
            pools_first_token=bool(pooling.get("pooling_mode_cls_token")),
            query_prompt=prompts.get("query", ""),
            item_prompt=prompts.get("document") or prompts.get("passage", ""),
        )
        _check(encoder)
    except NearkinError:
        raise
    except Exception as error:  # onnxruntime's and protobuf's errors share no other base
        raise _no_sentence_encoder(name, f"its files cannot be run ({error})") from error
    return encoder


def _preferred_graph(find: _FindFile) -> Path | None:
    for file in _GRAPHS:
        path = find(file)
        if path is not None:
            return path
    return None


def _check(encoder: SentenceEncoder) -> None:
    for name in encoder.input_names:
        if name not in INPUTS:
            raise _no_sentence_encoder(encoder.name, f"its graph needs the input {name}")
    if encoder.output_name is None:
        raise _no_sentence_encoder(encoder.name, "its graph gives no vectors for a text")
    vectors = np.array([encoder.of_item(text) for text in ("green tea", "a garden hose")])
    if vectors.ndim != 2 or not np.isfinite(vectors).all() or np.allclose(*vectors):
        raise _no_sentence_encoder(encoder.name, "its vectors do not tell texts apart")


def _finder_in_folder(folder: Path) -> _FindFile:
    return lambda file: folder / file if (folder / file).is_file() else None


def _finder_on_hub(name: str) -> _FindFile:
    hub = import_extra("huggingface_hub", name)
    try:
        listed = set(hub.list_repo_files(name))
    except Exception as error:  # the hub lets its HTTP client's errors through
        return _finder_in_cache(name, error)

    def download(file: str) -> Path | None:
        if file not in listed:
            return None
        try:
            return Path(hub.hf_hub_download(name, file))
        except Exception as error:
            raise _not_found(name, error) from error

    return download


def _finder_in_cache(name: str, error: Exception) -> _FindFile:
    """Fall back on the hub's local cache, so that a nightly job survives an outage of the hub."""
    hub = import_extra("huggingface_hub", name)
    try:
        tokenizer = hub.hf_hub_download(name, _TOKENIZER, local_files_only=True)
    except (OSError, ValueError):
        raise _not_found(name, error) from error
    return _finder_in_folder(Path(tokenizer).parent)


def _read_settings(file: Path | None) -> dict[str, Any]:
    return {} if file is None else dict(json.loads(file.read_bytes()))


def _not_found(name: str, error: Exception) -> InputError:
    cause = str(error).strip().partition("\n")[0] or type(error).__name__
    return InputError(
        f"The text encoder {name} is no folder, and the Hugging Face hub does not give it: "
        f"{cause.rstrip('.')}. Check the name and the connection, or name a folder with its files."
    )


def _no_sentence_encoder(name: str, cause: str) -> InputError:
    return InputError(
        f"The text encoder {name} is no sentence encoder in ONNX form: {cause}. "
        f"Name one such as {_EXAMPLE}."
    )
