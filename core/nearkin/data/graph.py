"""The graph that a method embeds."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from nearkin.arrays import Floats, Rows
from nearkin.data.interactions import Interactions
from nearkin.data.vocabulary import Vocabulary
from nearkin.data.weighting import Scale


@dataclass(frozen=True, eq=False)
class Graph:
    """Weighted pairs in CSR form: users by items, or, for a plain graph, nodes by nodes.

    In a plain graph `users` and `items` are one vocabulary. A method for plain graphs reads
    `adjacency`, which shows a bipartite graph as users followed by items.
    """

    users: Vocabulary
    items: Vocabulary
    matrix: sparse.csr_array  # (users, items) float32, repeats summed, columns in order
    times: Floats | None = None  # each pair's latest time, beside `matrix.data`
    bipartite: bool = True
    directed: bool = False

    @classmethod
    def of(cls, log: Interactions) -> Self:
        """The user-item graph of a log."""
        shape = len(log.users), len(log.items)
        matrix, times = _sum_pairs(log.user, log.item, log.weight, log.time, shape)
        return cls(log.users, log.items, matrix, times)

    @classmethod
    def plain(cls, edges: Interactions, *, directed: bool = False) -> Self:
        """The graph in which sources and targets with one id are one node."""
        nodes = edges.users.union(edges.items)
        source = nodes.rows(edges.users)[edges.user]
        target = nodes.rows(edges.items)[edges.item]
        matrix, _ = _sum_pairs(source, target, edges.weight, None, (len(nodes), len(nodes)))
        if not directed:
            matrix = sparse.csr_array(matrix + matrix.T - sparse.diags_array(matrix.diagonal()))
            matrix.sort_indices()
        return cls(nodes, nodes, matrix, bipartite=False, directed=directed)

    @property
    def n_nodes(self) -> int:
        return len(self.users) + len(self.items) if self.bipartite else len(self.users)

    @cached_property
    def adjacency(self) -> sparse.csr_array:
        """(nodes, nodes), symmetric unless the graph is directed."""
        if not self.bipartite:
            return self.matrix
        both = sparse.block_array([[None, self.matrix], [self.matrix.T, None]], format="csr")
        both.sort_indices()
        return both

    @cached_property
    def degrees(self) -> Floats:
        """The summed weight of the edges that leave each node."""
        return np.asarray(self.adjacency.sum(axis=1))

    @cached_property
    def popularity(self) -> Floats:
        """How many users each item has."""
        return np.bincount(self.matrix.indices, minlength=len(self.items)).astype(np.float32)

    def scaled(self, scale: Scale) -> sparse.csr_array:
        """`matrix`, with each pair's weight put through a scale."""
        matrix = self.matrix
        weights = scale(matrix.data, self.times)
        return sparse.csr_array((weights, matrix.indices, matrix.indptr), matrix.shape)

    def to_dgl(self) -> Any:
        """`adjacency` as a DGL graph, with the weights in `edata["weight"]`."""
        os.environ.setdefault("DGLBACKEND", "pytorch")
        import dgl

        return dgl.from_scipy(sparse.coo_matrix(self.adjacency), eweight_name="weight")


def _sum_pairs(
    rows: Rows, columns: Rows, weights: Floats, times: Floats | None, shape: tuple[int, int]
) -> tuple[sparse.csr_array, Floats | None]:
    pairs = rows.astype(np.int64) * shape[1] + columns
    order = np.argsort(pairs)
    pairs = pairs[order]
    starts = np.flatnonzero(np.diff(pairs, prepend=-1))
    row, column = np.divmod(pairs[starts], shape[1])
    # Summing in float64 hides the order of the events from the float32 result.
    summed = np.add.reduceat(weights[order], starts, dtype=np.float64).astype(np.float32)
    latest = None if times is None else np.maximum.reduceat(times[order], starts)
    index = sparse.get_index_dtype(maxval=max(len(starts), *shape))
    indptr = np.searchsorted(row, np.arange(shape[0] + 1)).astype(index)
    return sparse.csr_array((summed, column.astype(index), indptr), shape), latest
