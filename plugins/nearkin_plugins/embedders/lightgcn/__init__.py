"""Registers the method `lightgcn`, a graph convolution whose layers have no weights.

`network.py` has the model, and `options.py` its options. torch is imported only in `fit`, so that
listing the methods is quick.
"""

from dataclasses import dataclass, replace
from typing import Self

from nearkin import Cost, Embedder, Embedding, Graph, Run, hookimpl
from nearkin_plugins.embedders.lightgcn.options import LightGcnOptions
from nearkin_plugins.neural.method import USUAL_DIM, suitable_dim


@dataclass(frozen=True)
class LightGcn(LightGcnOptions):
    """Embeddings smoothed over the graph, and scored by a dot product (He et al., 2020).

    A node's vector is the mean over k of `(D^-½ A D^-½)^k E`.
    """

    name = "lightgcn"
    default_candidate = True
    needs_budget = True
    preference = -1

    def fit(self, graph: Graph, run: Run) -> Embedding:
        from nearkin_plugins.embedders.lightgcn.network import LightGcnNetwork
        from nearkin_plugins.neural.training import train_on_graph

        return train_on_graph(LightGcnNetwork(graph, self, run), self, run)

    def within(self, seconds: float, graph: Graph) -> Self:
        """The method with the longest vectors that suit the graph and that `seconds` afford."""
        if self.dim is not None:
            return self
        dim = suitable_dim(graph)
        while dim > USUAL_DIM:
            longer = replace(self, dim=dim)
            if longer.cost(graph).seconds <= seconds:
                return longer
            dim //= 2
        return self

    def cost(self, graph: Graph) -> Cost:
        """The shared estimate for graph networks. A layer is one sparse product each way."""
        return self.estimate(graph, products=2 * self.layers, width=self.sized(graph)["dim"])


@hookimpl
def embedders() -> list[type[Embedder]]:
    return [LightGcn]
