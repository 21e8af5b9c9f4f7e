"""The `struc2vec` method: skip-gram over walks on a multilayer graph of structural similarity.

`rings.py` finds the degrees at each distance from a node, `distances.py` compares two nodes by
those, and `multilayer.py` turns the distances into the graph to walk. `WalkMethod` trains on the
walks.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nearkin import Cost, Embedder, Graph, Run, hookimpl, option
from nearkin_plugins.kernels import rowwise
from nearkin_plugins.kernels.walk_method import WalkMethod

if TYPE_CHECKING:
    from nearkin_plugins.kernels.walks import Walker

_USUAL_DIAMETER = 16  # for the estimate of memory, where layers have no cap


@dataclass(frozen=True)
class Struc2Vec(WalkMethod):
    """Nodes with like roles end up close, however far apart they are (Ribeiro et al., 2017).

    A role is the degrees in the rings around a node. Weights and directions play no part.
    """

    name = "struc2vec"
    recommends = False
    layers: int = option(4, "Rings compared, the node itself being one; 0 is all.", minimum=0)
    compress: bool = option(True, "Compare runs of equal degrees, not single ones.")
    all_pairs: bool = option(False, "Compare every pair, not only nodes of near degree.")
    stay: float = option(0.3, "Chance that a walk keeps to its layer.", minimum=0.01, maximum=1)

    def walker(self, graph: Graph, run: Run) -> "Walker":
        from nearkin_plugins.embedders.struc2vec import distances, multilayer, rings
        from nearkin_plugins.kernels import walks

        adjacency = rowwise.both_ways(graph.adjacency) if graph.directed else graph.adjacency
        node_rings = rings.around(adjacency, self.layers, run)
        pairs = multilayer.pairs(adjacency, self._compared_each_side(graph.n_nodes), run.rng)
        pair_distances = distances.by_layer(node_rings, pairs, self.compress, run)
        weights, up_probabilities = multilayer.graph(pairs, pair_distances, graph.n_nodes)
        return walks.multilayer(weights, up_probabilities, self.stay)

    def cost(self, graph: Graph) -> Cost:
        """The cost of skip-gram on the walks, plus that of building the multilayer graph.

        The rings take a breadth-first search from each node, at 1 ns an edge. Each link of the
        multilayer graph takes 48 bytes, and a time warping of two sequences of distinct degrees.
        """
        nodes = graph.n_nodes
        layers = self.layers or _USUAL_DIAMETER
        walking = super().cost(graph)
        distinct_degrees = len(np.unique(np.diff(graph.adjacency.indptr)))
        links = layers * nodes * min(2 * self._compared_each_side(nodes), nodes)
        ring_seconds = 1e-9 * nodes * graph.adjacency.nnz
        warping_seconds = 2e-10 * links * distinct_degrees**2
        ring_bytes = 16 * layers * nodes * distinct_degrees
        return Cost(
            seconds=walking.seconds + ring_seconds + warping_seconds,
            memory=walking.memory + 48 * links + ring_bytes,
            remedy="Leave the option all_pairs off, or lower the option layers or dim.",
        )

    def _compared_each_side(self, nodes: int) -> int:
        """How many nodes to each side, in order of degree, a node is compared with."""
        return nodes if self.all_pairs else int(np.log2(nodes)) + 1


@hookimpl
def embedders() -> list[type[Embedder]]:
    return [Struc2Vec]
