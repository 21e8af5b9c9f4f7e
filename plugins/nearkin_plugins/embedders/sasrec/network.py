"""SASRec's network: one table of items, as the attention's input and as the keys."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from nearkin import Embedding, Graph, Rows, Run, export_encoder
from nearkin_plugins.embedders.sasrec.attention import Attention
from nearkin_plugins.embedders.sasrec.options import SasrecOptions
from nearkin_plugins.embedders.sasrec.windows import batches, padded
from nearkin_plugins.neural import sampling
from nearkin_plugins.neural.method import FEW_STEPS
from nearkin_plugins.neural.scores import log_sums, pick, unit_length
from nearkin_plugins.neural.start import cold_nodes
from nearkin_plugins.neural.trainable import Trainable, as_array, dropping

_FIRST_PRIOR = 0.5
_PRIOR_RATE = 0.02


class SasrecNetwork(Trainable):
    """SASRec in training. An item's score includes a learned multiple of its log popularity."""

    def __init__(self, graph: Graph, method: SasrecOptions, run: Run) -> None:
        targets = int(np.maximum(graph.histories.lengths - 1, 0).sum())
        self._size = min(method.batch, -(-targets // FEW_STEPS))
        super().__init__(targets // self._size, run)
        self._graph = graph
        self._method = method
        self.temperature = method.temperature
        self._chances = sampling.negative_chances(graph.popularity, method.negatives)
        nodes = cold_nodes(graph.matrix, method.dim, True, run.rng)
        self.items = nn.Parameter(torch.tensor(nodes[len(graph.users) :]))
        self.attention = Attention(method.dim, method.layers, method.events, run.rng)
        self.prior = nn.Parameter(torch.tensor(_FIRST_PRIOR))
        log_popularity = torch.tensor(graph.popularity, device=self.device).clamp(min=1).log()
        self._log_popularity = log_popularity - log_popularity.mean()

    def parameter_groups(self) -> list[dict[str, Any]]:
        method = self._method
        return [
            {"params": [self.items], "lr": method.rate, "weight_decay": method.decay},
            {"params": [*self.attention.parameters()], "lr": method.network_rate},
            {"params": [self.prior], "lr": _PRIOR_RATE},
        ]

    def epoch(self, rng: np.random.Generator) -> Iterator[dict[str, Tensor]]:
        dropout = dropping(self._method.dropout, rng)
        rivals = sampling.draws(self._chances, rng)
        for windows in batches(self._graph.histories, self._method.events, self._size, rng):
            yield {"loss": self.loss(windows, next(rivals), dropout)}

    def loss(self, windows: Rows, rivals: Rows, dropout: Callable[[Tensor], Tensor]) -> Tensor:
        """The sampled softmax loss of each next item, against the shared negatives `rivals`."""
        rows, places = np.unique(np.append(np.maximum(windows, 0), rivals), return_inverse=True)
        own = places[: windows.size].reshape(windows.shape)
        others = places[windows.size :]
        touched = torch.as_tensor(rows, dtype=torch.int64, device=self.device)
        keys = unit_length(functional.embedding(touched, self.items, sparse=True))
        bias = self.prior * self._log_popularity[touched]

        inputs = pick(keys, own[:, :-1].ravel()).view(len(own), -1, keys.shape[1])
        real = np.flatnonzero(windows[:, 1:] >= 0)
        queries = pick(self.attention.each(inputs, dropout).flatten(end_dim=1), real)
        queries = unit_length(queries, 1 / self.temperature)
        wanted = own[:, 1:].ravel()[real]
        offsets = pick(bias, others) - bias.new_tensor(self._chances[rivals]).log()
        rest = log_sums([torch.addmm(offsets, queries, pick(keys, others).T)])
        lead = (queries * pick(keys, wanted)).sum(dim=1) + pick(bias, wanted) - rest
        return functional.softplus(-lead).mean()

    def scorer(self) -> Callable[[Rows], Tensor]:
        keys = unit_length(self.items)
        histories = self._graph.histories

        def scores(users: Rows) -> Tensor:
            ends = histories.starts[users + 1]
            starts = np.maximum(histories.starts[users], ends - self._method.events)
            items = np.maximum(padded(histories.items, starts, ends), 0)
            each = self.attention.each(pick(keys, items.ravel()).view(*items.shape, -1))
            last = each[np.arange(len(users)), ends - starts - 1]
            queries = unit_length(last, 1 / self.temperature)
            return torch.addmm(self.prior * self._log_popularity, queries, keys.T)

        return scores

    def embedding(self) -> Embedding:
        vectors = as_array(unit_length(self.items))
        encoder = export_encoder(self.attention, vectors, events=self._method.events)
        bias = as_array(self.temperature * self.prior * self._log_popularity)
        return Embedding(encoder.of_all(self._graph), vectors, bias, fold_in=(encoder,))
