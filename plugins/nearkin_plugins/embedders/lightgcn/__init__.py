"""The `lightgcn` method. It imports torch only when it is fitted."""

from dataclasses import dataclass

from nearkin import Cost, Embedder, Embedding, Graph, Run, hookimpl
from nearkin_plugins.embedders.lightgcn.options import LightGcnOptions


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

    def cost(self, graph: Graph) -> Cost:
        return self.estimate(graph, products=2 * self.layers, width=self.dim)


@hookimpl
def embedders() -> list[type[Embedder]]:
    return [LightGcn]
