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

    def plus(self, other: "History") -> "History":
        """Both histories as one. Events without a time count as just made."""
        items, place = np.unique(np.concatenate([self.items, other.items]), return_inverse=True)
        weights = np.bincount(place, np.concatenate([self.weights, other.weights]))
        latest = np.full(len(items), -np.inf)
        np.maximum.at(latest, place, np.concatenate([self._times(), other._times()]))
        return History(items, weights.astype(np.float32), latest)

    def below(self, row: int) -> "History":
        """Only the items before this row."""
        keep = self.items < row
        return History(self.items[keep], self.weights[keep], self._times()[keep])

    def _times(self) -> Floats:
        return np.full(len(self.items), np.inf) if self.times is None else self.times


NO_HISTORY = History(np.empty(0, np.int32), np.empty(0, np.float32))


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

    def shares(self, history: History) -> Floats:
        """What each item of the history adds to the query: (history, dim)."""
        x = self.scale(history.weights, history.times)
        x = x / max(x.sum(), 1e-12) ** self.damping
        return np.asarray(x[:, None] * self.vectors[history.items])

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

    def __call__(self, history: History) -> Floats:
        """How far the term lifts each item: (items,)."""
        # By hand, since making a SciPy matrix of one row takes longer than all of this.
        matrix, lifts = self.matrix, np.zeros(self.matrix.shape[1], np.float32)
        starts, ends = matrix.indptr[history.items], matrix.indptr[history.items + 1]
        if rows := list(map(slice, starts.tolist(), ends.tolist())):
            values = np.concatenate([matrix.data[row] for row in rows])
            values *= self.scale(history.weights, history.times).repeat(ends - starts)
            np.add.at(lifts, np.concatenate([matrix.indices[row] for row in rows]), values)
        return lifts

    def of_users(self, graph: Graph, users: Rows) -> Floats:
        """The same for users of a graph: (users, items)."""
        x = graph.scaled(self.scale, users)
        rows = self.matrix[x.indices]
        rows.data *= x.data.repeat(np.diff(rows.indptr))
        # Each user's rows, read as one; its repeated entries add up as it is made dense.
        joined = sparse.csr_array((rows.data, rows.indices, rows.indptr[x.indptr]), x.shape)
        return np.asarray(joined.toarray())

    def shares(self, history: History, items: Rows) -> Floats:
        """What each item of the history adds to each of `items`: (history, items)."""
        x = self.scale(history.weights, history.times)
        return np.asarray(x[:, None] * self.matrix[history.items][:, items].toarray())
