"""The `node2vec` method: node vectors from skip-gram (word2vec) on biased random walks.

This file only says how to walk: each step depends on the node before, through `p` and `q`. The
other options and the training are in `WalkMethod`.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from nearkin import Embedder, Graph, Run, hookimpl, option
from nearkin_plugins.kernels import rowwise
from nearkin_plugins.kernels.walk_method import WalkMethod

if TYPE_CHECKING:
    from nearkin_plugins.kernels.walks import Walker


@dataclass(frozen=True)
class Node2Vec(WalkMethod):
    """Skip-gram over walks that lean homeward or outward (Grover and Leskovec, 2016).

    With p and q at 1 it is DeepWalk. On a bipartite graph only q / p matters.
    """

    name = "node2vec"
    p: float = option(1.0, "Below 1, walks step back more often.", minimum=1e-6, search=(0.25, 4))
    q: float = option(
        1.0, "Below 1, walks move outward; above 1, they stay near.", minimum=1e-6, search=(0.25, 4)
    )

    def walker(self, graph: Graph, run: Run) -> "Walker":
        from nearkin_plugins.kernels import walks

        return walks.second_order(rowwise.cap_outliers(graph.adjacency), self.p, self.q)


@hookimpl
def embedders() -> list[type[Embedder]]:
    return [Node2Vec]
