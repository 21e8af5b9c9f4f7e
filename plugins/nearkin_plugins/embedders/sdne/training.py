"""Trains SDNE's autoencoder on a graph's adjacency, for set epochs or with early stopping."""

from dataclasses import replace

import numpy as np
import torch

from nearkin import Embedding, Graph, Run, Validation
from nearkin_plugins.embedders.sdne.autoencoder import Autoencoder, Loss, as_tensor
from nearkin_plugins.kernels import rowwise
from nearkin_plugins.neural.trainable import as_array, device_named

# Every step touches all the weights, which grow with the graph. With a fixed number of steps, an
# epoch's time stays linear in the graph's size.
_BATCHES = 8  # gradient steps in an epoch
_PATIENCE = 8  # epochs without a better NDCG
_OUTLIER_FACTOR = 3  # caps edge weights; lower than elsewhere, since the loss squares them


class Training:
    """One network, learning one graph."""

    def __init__(
        self, graph: Graph, widths: tuple[int, ...], loss: Loss, rate: float, run: Run
    ) -> None:
        torch.set_num_threads(run.threads)
        self._graph = graph
        self._loss = loss
        self._run = run
        adjacency = rowwise.cap_outliers(graph.adjacency, _OUTLIER_FACTOR)
        mean_weight = adjacency.data.mean(dtype=np.float64)
        self._adjacency = (adjacency / mean_weight).astype(np.float32)
        self._network = Autoencoder(graph.n_nodes, widths, run.rng).to(device_named(run.device))
        self._optimiser = torch.optim.Adam(self._network.parameters(), rate, fused=True)

    def through(self, epochs: int) -> Embedding:
        """Train for exactly this many epochs."""
        for epoch in range(1, epochs + 1):
            self._run.progress("sdne", epoch, epochs, loss=self._epoch())
        return replace(self._embedding(), options={"epochs": epochs})

    def until_best(self, most: int, validation: Validation) -> Embedding:
        """Train until the validation NDCG stops rising, and return the best epoch's embedding."""
        best = self._embedding()
        best_ndcg = -1.0
        best_epoch = 0
        for epoch in range(1, most + 1):
            loss = self._epoch()
            embedding = self._embedding()
            ndcg = validation(embedding, sample=500)
            self._run.progress("sdne", epoch, most, loss=loss, ndcg=ndcg)
            if ndcg > best_ndcg:
                best = embedding
                best_ndcg = ndcg
                best_epoch = epoch
            if epoch - best_epoch == _PATIENCE:
                break
        return replace(best, options={"epochs": best_epoch})

    def _epoch(self) -> float:
        nodes = self._graph.n_nodes
        losses = []
        for batch in np.array_split(self._run.rng.permutation(nodes), min(_BATCHES, nodes)):
            loss = self._loss(self._network, self._adjacency, batch) / nodes
            self._optimiser.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            self._optimiser.step()
            losses.append(loss.item())
        return float(np.mean(losses))

    @torch.no_grad()
    def _embedding(self) -> Embedding:
        network = self._network
        rows = as_tensor(self._adjacency, network.keys.device)
        codes, queries = map(as_array, network(rows))
        keys = as_array(network.keys)
        bias = as_array(network.key_bias)
        return Embedding.of_nodes(self._graph, codes, keys, queries=queries, bias=bias)
