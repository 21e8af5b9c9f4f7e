"""The parts of a score that come from a user's history."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nearkin.arrays import Floats, Rows
from nearkin.data.graph import Graph
from nearkin.data.weighting import ONES, Scale


class History(NamedTuple):
    """One user's distinct items, with each one's summed weight and latest time."""

    items: Rows
    weights: Floats
    times: Floats | None = None

    @classmethod
    def of(cls, graph: Graph, user: int) -> "History":
        matrix = graph.matrix
        pairs = slice(matrix.indptr[user], matrix.indptr[user + 1])
        times = None if graph.times is None else graph.times[pairs]
        return cls(matrix.indices[pairs], matrix.data[pairs], times)


@dataclass(frozen=True, eq=False)
class FoldIn:
    """A query from a history: `x @ vectors / sum(x) ** damping + offset`.

    `x` is the history's weights put through `scale`. Damping 0 sums the vectors, 1 averages them.
    """

    vectors: Floats  # (items, dim)
    scale: Scale = ONES
    damping: float = 0.0
    offset: Floats | None = None  # (dim,)

    def __call__(self, history: History) -> Floats:
        x = self.scale(history.weights, history.times)
        return self._finish(x @ self.vectors[history.items], x.sum())

    def of_all(self, graph: Graph) -> Floats:
        """The query of every user of a graph."""
        x = graph.scaled(self.scale)
        return self._finish(x @ self.vectors, x.sum(axis=1)[:, None])

    def _finish(self, pooled: Floats, total: Floats | np.floating) -> Floats:
        if self.damping:
            pooled /= np.maximum(total, 1e-12) ** self.damping
        return pooled if self.offset is None else pooled + self.offset


@dataclass(frozen=True, eq=False)
class Neighbours:
    """The sparse term `x @ matrix`, where `x` is the history's weights put through `scale`."""

    matrix: sparse.csr_array  # (items, items), never negative
    scale: Scale = ONES
