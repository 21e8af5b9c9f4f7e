"""Fold-in: makes a user's query vector by pooling the vectors of the items in their history.

It needs no training for that user, so it serves new users and new events at once.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.data.histories import Histories
from nearkin.data.weighting import ONES, Scale
from nearkin.kernels.vectors import weighted_row_sums
from nearkin.scoring.encoder import Encoder
from nearkin.scoring.part import Sizes, checked_array
from nearkin.scoring.quantized import Int8Matrix, Vectors


@dataclass(frozen=True, eq=False)
class FoldIn(Encoder):
    """A query from a history: `x @ vectors / sum(x) ** damping + offset`.

    `x` is the history's weights put through `scale`. Damping 0 sums the vectors, 1 averages them.
    """

    kind = "fold-in"
    vectors: Vectors  # (items, dim)
    scale: Scale = ONES
    damping: float = 0.0
    offset: Floats | None = None  # (dim,)

    def checked(self, sizes: Sizes) -> Self:
        vectors = checked_array("fold-in vectors", self.vectors, sizes.items, None)
        offset = self.offset
        if offset is not None:
            offset = checked_array("a fold-in offset", offset, vectors.shape[1])
        return replace(self, vectors=vectors, offset=offset)

    @property
    def dim(self) -> int:
        return int(self.vectors.shape[1])

    def __call__(self, histories: Histories) -> Floats:
        pairs = histories.summed
        x = self.scale(pairs.weights, pairs.times)
        if isinstance(self.vectors, Int8Matrix):
            queries = self.vectors.summed(pairs, x)
        else:
            vectors = np.ascontiguousarray(self.vectors, np.float32)
            starts = pairs.starts.astype(np.int64, copy=False)
            queries = weighted_row_sums(vectors, self.dim, starts, pairs.items, x)
        if self.damping:
            queries /= self._divisors(pairs, x)[:, None]
        return queries if self.offset is None else queries + self.offset

    def shares(self, history: Histories, events: Rows) -> Floats:
        """(events, dim): what each of these entries of one summed history adds to its query."""
        history = history.summed
        x = self.scale(history.weights, history.times)
        x /= self._divisors(history, x)
        return np.asarray(x[events, None] * self.vectors[history.items[events]])

    def _divisors(self, pairs: Histories, x: Floats) -> Floats:
        """`sum(x) ** damping` for each user, kept above zero."""
        totals = np.bincount(pairs.people, x, len(pairs))
        return np.asarray(np.maximum(totals, 1e-12) ** self.damping, np.float32)
