"""What completes a basket.

It counts shared baskets, not shared users: rivals have the same users, but seldom one basket.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from nearkin.arrays import Floats, Rows
from nearkin.data.histories import Histories
from nearkin.scoring.part import Part, Sizes

_LARGEST_BASKET = 200  # items; a larger one is an import or a bot
_MOST_PAIRS, _MOST_ENTRIES, _ENTRIES_AN_ITEM = 5e7, 1e7, 200
_PAIRS_AT_ONCE = 4e6
_FEWEST_IN_BASKETS = 0.1  # of the events; otherwise those of one visit are an accident
_PAUSE = 1800  # seconds; a longer one ends a visit
_PRIOR = 5  # baskets
_ACCIDENT = 0.2  # what one shared basket of 25 items weighs
_STAPLES = 0.3  # their part in a score, beside that of one item's best companion


@dataclass(frozen=True, eq=False)
class Together(Part):
    kind = "together"
    companions: sparse.csr_array  # (items, items)
    staples: Floats  # (items,): what any basket is likely to hold

    @classmethod
    def of(cls, events: Histories, size: int) -> Self | None:
        """None if hardly any basket has two items."""
        baskets = _baskets(events, size)
        sizes = np.diff(baskets.indptr)
        if baskets.nnz <= _FEWEST_IN_BASKETS * len(events.items) * (events.baskets is None):
            return None
        baskets = baskets[:: int(np.square(sizes, dtype=float).sum() // _MOST_PAIRS) + 1]
        sizes, counts = np.diff(baskets.indptr), baskets.sum(axis=0)
        weighed = sparse.diags_array(sizes.astype(np.float32) ** -0.5) @ baskets
        by_item, company = baskets.T.tocsr(), weighed.T @ (sizes - 1).astype(np.float32)

        def surplus(items: Rows) -> sparse.csr_array:
            """How much more often than by chance these items share a basket with each other."""
            rows = by_item[items] @ weighed
            own, other = items.repeat(np.diff(rows.indptr)), rows.indices
            rows.data -= company[own] * company[other] / company.sum() + _ACCIDENT
            rows.data *= (rows.data > 0) & (own != other)
            rows.data *= (counts[own] + _PRIOR) ** -0.6 * (counts[other] + _PRIOR) ** -0.1
            return rows

        most = int(np.clip(_MOST_ENTRIES // size, 20, _ENTRIES_AN_ITEM))
        blocks = (baskets.T @ sizes).cumsum() // _PAIRS_AT_ONCE
        parts = np.split(np.arange(size), np.flatnonzero(np.diff(blocks)) + 1)
        table = sparse.vstack([_strongest(surplus(items), most) for items in parts], "csr")
        usual_best = np.average(table.max(axis=1).toarray(), weights=counts) + 1e-9
        staples = weighed.sum(axis=0)
        return cls(table / np.float32(usual_best), _STAPLES * staples / staples.max())

    def checked(self, sizes: Sizes) -> Self:
        return self

    def scores(self, baskets: Histories) -> Floats:
        """(baskets, items), for baskets of distinct trained items."""
        held = baskets.matrix(np.ones(len(baskets.items), np.float32), len(self.staples))
        return np.asarray((held @ self.companions).toarray() + self.staples)


def _baskets(events: Histories, size: int) -> sparse.csr_array:
    """(baskets, items) of ones, without those that are too small or too large to tell anything."""
    groups = _visits(events) if events.baskets is None else events.baskets
    groups, items = groups[groups >= 0], events.items[groups >= 0]
    marks = np.ones(len(items), bool), (groups, items)
    baskets = sparse.csr_array(marks, (groups.max(initial=0) + 1, size))
    sizes = np.diff(baskets.indptr)
    return baskets[(sizes > 1) & (sizes <= _LARGEST_BASKET)].astype(np.float32)


def _visits(events: Histories) -> Rows:
    """Each event's, or its step where there are no times."""
    if events.times is None:
        return events.step
    begins = np.diff(events.times, prepend=0) > _PAUSE
    return np.asarray((begins | (np.diff(events.people, prepend=0) > 0)).cumsum())


def _strongest(rows: sparse.csr_array, most: int) -> sparse.csr_array:
    """Each row, cut to its largest entries."""
    for row in np.flatnonzero(np.diff(rows.indptr) > most):
        values = rows.data[rows.indptr[row] : rows.indptr[row + 1]]
        values[np.argpartition(values, -most)[:-most]] = 0
    rows.eliminate_zeros()
    return rows.copy()  # lets go of the longer arrays
