"""SASRec's network and loss: predicts each next item from the events before it.

The attention turns a window of a user's items into a "query", which is scored against each item's
"key" by cosine. An item's vector is both its input and its key if the option `tied` is on.
`neural/training.py` runs the epochs, and `embedding` exports the attention for serving.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from nearkin import Embedding, Graph, Rows, Run, export_encoder
from nearkin_plugins.embedders.sasrec.attention import Attention
from nearkin_plugins.embedders.sasrec.options import SasrecOptions
from nearkin_plugins.embedders.sasrec.seen import Seen
from nearkin_plugins.embedders.sasrec.windows import batches, padded
from nearkin_plugins.neural import sampling
from nearkin_plugins.neural.method import FEW_STEPS
from nearkin_plugins.neural.prior import FIRST_PRIOR, PRIOR_RATE, centred_log_popularity
from nearkin_plugins.neural.scores import log_sums, pick, unit_length
from nearkin_plugins.neural.start import cold_nodes
from nearkin_plugins.neural.trainable import Trainable, as_array, dropping

_RULED_OUT = -1e4  # a logit; with -inf, a user who has had every negative would give NaN


class SasrecNetwork(Trainable):
    """SASRec in training. An item's score includes a learned multiple of its log popularity."""

    def __init__(self, graph: Graph, method: SasrecOptions, run: Run) -> None:
        targets = int(np.maximum(graph.histories.lengths - 1, 0).sum())
        self._size = min(method.batch, -(-targets // FEW_STEPS))
        super().__init__(targets // self._size, run)
        self._graph = graph
        self._method = method
        self._sized = method.sized(graph)
        self._seen = Seen.of(graph)
        self.temperature = method.temperature
        self._chances = sampling.negative_chances(graph.popularity, method.negatives)
        nodes = cold_nodes(graph.matrix, method.dim, True, run.rng)
        self.items = nn.Parameter(torch.tensor(nodes[len(graph.users) :]))
        self.inputs = None if self._sized["tied"] else nn.Parameter(self.items.detach().clone())
        self.attention = Attention(method.dim, self._sized["layers"], method.events, run.rng)
        self.prior = nn.Parameter(torch.tensor(FIRST_PRIOR))
        self._log_popularity = centred_log_popularity(graph, self.device)

    def parameter_groups(self) -> list[dict[str, Any]]:
        method = self._method
        tables = [self.items] if self.inputs is None else [self.items, self.inputs]
        return [
            {"params": tables, "lr": self._sized["rate"], "weight_decay": method.decay},
            {"params": [*self.attention.parameters()], "lr": method.network_rate},
            {"params": [self.prior], "lr": PRIOR_RATE},
        ]

    def epoch(self, rng: np.random.Generator) -> Iterator[dict[str, Tensor]]:
        dropout = dropping(self._sized["dropout"], rng)
        rivals = sampling.draws(self._chances, rng)
        for windows in batches(self._graph.histories, self._method.events, self._size, rng):
            yield {"loss": self.loss(windows, next(rivals), dropout)}

    def loss(self, windows: Rows, rivals: Rows, dropout: Callable[[Tensor], Tensor]) -> Tensor:
        """The sampled softmax loss of each next event, against the shared negatives `rivals`.

        `windows` holds places in the graph's histories, with -1 for padding.
        """
        # Look up each distinct item once. `own` and `others` are places among those rows.
        items = self._graph.histories.items[np.maximum(windows, 0)]
        rows, places = np.unique(np.append(items, rivals), return_inverse=True)
        own = places[: windows.size].reshape(windows.shape)
        others = places[windows.size :]
        touched = torch.as_tensor(rows, dtype=torch.int64, device=self.device)
        keys = unit_length(functional.embedding(touched, self.items, sparse=True))
        bias = self.prior * self._log_popularity[touched]

        vectors = keys
        if self.inputs is not None:
            vectors = unit_length(functional.embedding(touched, self.inputs, sparse=True))
        # Encode the windows: a query for each position that has a next event.
        inputs = pick(vectors, own[:, :-1].ravel()).view(len(own), -1, keys.shape[1])
        real = np.flatnonzero(windows[:, 1:] >= 0)
        queries = pick(self.attention.each(inputs, dropout).flatten(end_dim=1), real)
        queries = unit_length(queries, 1 / self.temperature)
        wanted = own[:, 1:].ravel()[real]
        # Score the negatives, corrected for their probability of being sampled.
        offsets = pick(bias, others) - bias.new_tensor(self._chances[rivals]).log()
        logits = torch.addmm(offsets, queries, pick(keys, others).T)
        if self._seen is not None:
            seen = self._seen.among(windows[:, 1:].ravel()[real], rivals)
            # Their odds become 0, and so do their gradients, so autograd need not know of this.
            logits.detach().masked_fill_(torch.as_tensor(seen, device=self.device), _RULED_OUT)
        # Compare the true next item's score with the log-sum-exp of the negatives'.
        rest = log_sums([logits])
        lead = (queries * pick(keys, wanted)).sum(dim=1) + pick(bias, wanted) - rest
        return functional.softplus(-lead).mean()

    def scorer(self) -> Callable[[Rows], Tensor]:
        keys = unit_length(self.items)
        inputs = self._input_vectors()
        histories = self._graph.histories

        def scores(users: Rows) -> Tensor:
            ends = histories.starts[users + 1]
            starts = np.maximum(histories.starts[users], ends - self._method.events)
            items = np.maximum(padded(histories.items, starts, ends), 0)
            each = self.attention.each(pick(inputs, items.ravel()).view(*items.shape, -1))
            last = each[np.arange(len(users)), ends - starts - 1]
            queries = unit_length(last, 1 / self.temperature)
            return torch.addmm(self.prior * self._log_popularity, queries, keys.T)

        return scores

    def embedding(self) -> Embedding:
        keys = as_array(unit_length(self.items))
        inputs = keys if self.inputs is None else as_array(self._input_vectors())
        encoder = export_encoder(self.attention, inputs, events=self._method.events)
        bias = as_array(self.temperature * self.prior * self._log_popularity)
        return Embedding(encoder.of_all(self._graph), keys, bias, fold_in=(encoder,))

    def _input_vectors(self) -> Tensor:
        return unit_length(self.items if self.inputs is None else self.inputs)
