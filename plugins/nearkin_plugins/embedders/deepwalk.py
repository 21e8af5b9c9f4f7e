"""The `deepwalk` method: node vectors from skip-gram (word2vec) on plain random walks.

This file only says how to walk: along each edge in proportion to its weight. The options and the
training are in `WalkMethod`.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from nearkin import Embedder, Graph, Run, hookimpl
from nearkin_plugins.kernels import rowwise
from nearkin_plugins.kernels.walk_method import WalkMethod

if TYPE_CHECKING:
    from nearkin_plugins.kernels.walks import Walker


@dataclass(frozen=True)
class DeepWalk(WalkMethod):
    """Skip-gram over random walks, which keep to a community (Perozzi et al., 2014)."""

    name = "deepwalk"

    def walker(self, graph: Graph, run: Run) -> "Walker":
        from nearkin_plugins.kernels import walks

        return walks.first_order(rowwise.cap_outliers(graph.adjacency))


@hookimpl
def embedders() -> list[type[Embedder]]:
    return [DeepWalk]
