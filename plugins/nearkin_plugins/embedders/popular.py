"""The `popular` method, the baseline that every other method is measured against.

It is an embedding of one dimension, so that it is stored and served like any other: an item's
vector is its number of users, and every user's vector is 1.
"""

from dataclasses import dataclass

import numpy as np

from nearkin import Cost, Embedder, Embedding, FoldIn, Graph, Run, hookimpl


@dataclass(frozen=True)
class Popular(Embedder):
    """The items with the most users, the same for everyone."""

    name = "popular"
    recommends = False  # the plugin test kit would otherwise require it to beat popularity
    bipartite_only = True

    def fit(self, graph: Graph, run: Run) -> Embedding:
        keys = graph.popularity[:, None]
        one = np.ones(1, np.float32)
        queries = np.ones((len(graph.users), 1), np.float32)
        # The fold-in, which makes a vector from any history, gives 1 too.
        return Embedding(queries, keys, fold_in=(FoldIn(np.zeros_like(keys), offset=one),))

    def cost(self, graph: Graph) -> Cost:
        """One count: 10 ns for each user-item pair, and 8 bytes for each node."""
        return Cost(seconds=1e-8 * graph.matrix.nnz, memory=8 * graph.n_nodes)


@hookimpl
def embedders() -> list[type[Embedder]]:
    return [Popular]
