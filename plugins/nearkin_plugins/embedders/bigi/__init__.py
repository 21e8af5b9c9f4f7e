"""Registers the method `bigi` (bipartite graph infomax), and estimates the cost of a fit.

BiGI is a graph neural network for user-item graphs. `network.py` has the model and its loss, and
`options.py` its options. torch is imported only in `fit`, so that listing the methods is quick.
"""

from dataclasses import dataclass

from nearkin import Cost, Embedder, Embedding, Graph, Run, hookimpl
from nearkin_plugins.embedders.bigi.options import BigiOptions


@dataclass(frozen=True)
class Bigi(BigiOptions):
    """A two-hop encoder and an MLP ranker, with local-global infomax (Cao et al., 2021).

    Each edge's enclosing subgraph must fit the whole graph's summary better than a false one does.
    """

    name = "bigi"

    def fit(self, graph: Graph, run: Run) -> Embedding:
        from nearkin_plugins.embedders.bigi.network import BigiNetwork
        from nearkin_plugins.neural.training import train_on_graph

        return train_on_graph(BigiNetwork(graph, self, run), self, run)

    def cost(self, graph: Graph) -> Cost:
        """The shared estimate for graph networks, plus 64 bytes for each flipped user-item pair.

        The infomax loss encodes a second, corrupted graph, in which random pairs are flipped. Each
        encoding takes four sparse products a layer.
        """
        encodings = 2 if self.infomax else 1
        width = 2 * self.sized(graph)["dim"]
        plain = self.estimate(graph, products=4 * self.layers * encodings, width=width)
        flips = (
            self.flip_chance(graph.matrix)
            * len(graph.users)
            * len(graph.items)
            * bool(self.infomax)
        )
        return Cost(
            plain.seconds, plain.memory + 64 * flips, "Lower the option dim, batch or flip."
        )


@hookimpl
def embedders() -> list[type[Embedder]]:
    return [Bigi]
