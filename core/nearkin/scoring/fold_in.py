"""From a history to a query."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.data.graph import Graph
from nearkin.data.histories import Histories
from nearkin.data.weighting import ONES, Scale
from nearkin.scoring.part import Part, Sizes, checked_array


@dataclass(frozen=True, eq=False)
class FoldIn(Part):
    """A query from a history: `x @ vectors / sum(x) ** damping + offset`.

    `x` is the history's weights put through `scale`. Damping 0 sums the vectors, 1 averages them.
    """

    kind = "fold-in"
    vectors: Floats  # (items, dim)
    scale: Scale = ONES
    damping: float = 0.0
    offset: Floats | None = None  # (dim,)

    def checked(self, sizes: Sizes) -> Self:
        vectors = checked_array("fold-in vectors", self.vectors, sizes.items, None)
        offset = self.offset
        if offset is not None:
            offset = checked_array("a fold-in offset", offset, vectors.shape[1])
        return replace(self, vectors=vectors, offset=offset)

    def __call__(self, histories: Histories) -> Floats:
        """(people, dim)"""
        pairs = histories.summed
        x = self.scale(pairs.weights, pairs.times)
        queries: Floats = pairs.matrix(x, len(self.vectors)) @ self.vectors
        if self.damping:
            queries /= self._divisors(pairs, x)[:, None]
        return queries if self.offset is None else queries + self.offset

    def of_all(self, graph: Graph) -> Floats:
        """The query of every user of a graph."""
        return self(graph.pairs)

    def shares(self, history: Histories, events: Rows) -> Floats:
        """What these entries of one summed history add to its query: (events, dim)."""
        x = self.scale(history.weights, history.times)
        x /= self._divisors(history, x)
        return np.asarray(x[events, None] * self.vectors[history.items[events]])

    def _divisors(self, pairs: Histories, x: Floats) -> Floats:
        totals = np.bincount(pairs.people, x, len(pairs))
        return np.asarray(np.maximum(totals, 1e-12) ** self.damping, np.float32)
