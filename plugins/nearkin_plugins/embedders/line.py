"""The `line` method: first- and second-order proximity, trained by sampling edges.

First-order proximity puts linked nodes close, and second-order those that share neighbours. Each
order gets a part of the vector. The training loop is in `kernels/edge_sampling.py`.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nearkin import Cost, Embedder, Embedding, Graph, InputError, Run, hookimpl, option
from nearkin_plugins.kernels import rowwise
from nearkin_plugins.kernels.pair_scores import scoring_pairs

_BLOCK_ROWS = 512  # nodes whose two-step links are computed at a time


@dataclass(frozen=True)
class Line(Embedder):
    """Linked nodes, and nodes that share neighbours, end up close (Tang et al., 2015).

    These are the first and the second order. They are trained apart, and set side by side.
    """

    name = "line"
    dim: int = option(
        128, "Length of each vector; both orders share it.", minimum=1, search=(16, 256)
    )
    order: str = option("both", "The proximity to keep.", choices=("first", "second", "both"))
    epochs: int = option(
        100, "Edges drawn for each order, as a multiple of all.", minimum=1, search=(20, 400)
    )
    negatives: int = option(5, "Negatives for each edge.", minimum=1)
    expand: int = option(
        0, "Give nodes with fewer neighbours this many of their neighbours' neighbours.", minimum=0
    )
    rate: float = option(0.025, "Learning rate at the start.", minimum=1e-6, maximum=1)

    def fit(self, graph: Graph, run: Run) -> Embedding:
        from nearkin_plugins.kernels.edge_sampling import proximity

        if graph.bipartite and self.order == "first":
            raise InputError(
                "The first order learns no context vectors, which scoring a user against an item "
                "needs. Set order to second or both, or embed a plain graph."
            )
        edges = rowwise.cap_outliers(graph.adjacency)
        if self.expand:
            edges = expanded(edges, self.expand)
        samples = self.epochs * graph.adjacency.nnz
        by_order = [
            proximity(edges, order, dim, samples, self.negatives, self.rate, run)
            for order, dim in self._dims().items()
        ]
        vectors = np.hstack([rowwise.unit_length(nodes) for nodes, _, _ in by_order])
        nodes, contexts, bias = by_order[-1]  # the last order gives the scores
        if not graph.bipartite:
            # Each pair without an edge is learned as a negative, and those of hubs most often. The
            # mean vectors carry that penalty, which would rank a hub's unseen links last.
            nodes = nodes - nodes.mean(axis=0)
            contexts = contexts - contexts.mean(axis=0)
        embedding = Embedding.of_nodes(graph, vectors, contexts, queries=nodes, bias=bias)
        return scoring_pairs(embedding, graph)

    def cost(self, graph: Graph) -> Cost:
        """Time grows with the sampled edges, at 1 ns for each dimension.

        The bytes are 24 for each number of the vectors, 48 for each link that `expand` adds, and 32
        for each edge.
        """
        edges = graph.adjacency.nnz
        seconds_per_sample = (self.dim + 64) * 1e-9  # drawing it costs as much as 64 dimensions
        return Cost(
            seconds=self.epochs * edges * seconds_per_sample,
            memory=graph.n_nodes * (24 * self.dim + 48 * self.expand) + 32 * edges,
            remedy="Lower the option dim or expand, or use less data.",
        )

    def _dims(self) -> dict[int, int]:
        """The width of each order. The second comes last, since it is the one that scores."""
        first = {"first": self.dim, "second": 0, "both": self.dim // 2}[self.order]
        dims = {1: first, 2: self.dim - first}
        return {order: dim for order, dim in dims.items() if dim}


def expanded(adjacency: sparse.csr_array, count: int) -> sparse.csr_array:
    """Nodes with under `count` neighbours gain their strongest two-step links, `Σ wᵢₖ wₖⱼ / dₖ`."""
    second_steps = rowwise.strongest(rowwise.transitions(adjacency), count)
    has_few_neighbours = np.diff(adjacency.indptr) < count
    first_steps = sparse.diags_array(has_few_neighbours.astype(np.float32)) @ adjacency
    blocks = [
        rowwise.strongest(first_steps[start : start + _BLOCK_ROWS] @ second_steps, count)
        for start in range(0, adjacency.shape[0], _BLOCK_ROWS)
    ]
    return adjacency + sparse.vstack(blocks, format="csr")


@hookimpl
def embedders() -> list[type[Embedder]]:
    return [Line]
