"""No signal knows a new item, so in a history a trained one with much the same text stands in."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from nearkin.arrays import Floats, Rows
from nearkin.data.histories import Histories
from nearkin.data.texts import Texts

_OFFERED = 20_000  # items, the most popular
_LATEST = 4  # of one person's events on new items
_LEAST_COSINE = 0.2
_AT_ONCE = 64


@dataclass(frozen=True, eq=False)
class StandIns:
    size: int  # how many items were trained on
    items: Rows  # the more popular first, so that it wins a tie
    by_term: sparse.csr_array

    @classmethod
    def of(cls, texts: Texts, popularity: Floats) -> Self:
        items = np.argsort(-popularity, kind="stable")[:_OFFERED]
        return cls(len(popularity), items, texts.take(items).T.tocsr())

    def rows(self, events: Histories, texts: Texts) -> Rows:
        """Each event's item, or the one that stands in for it."""
        new, rows = np.flatnonzero(events.items >= self.size), events.items.copy()
        whose = events.people[new]
        new = new[whose.searchsorted(whose, "right") - np.arange(len(new)) <= _LATEST]
        for some in np.array_split(new, len(new) // _AT_ONCE + 1):
            cosines = (texts.take(rows[some]) @ self.by_term).toarray()
            found = cosines.max(axis=1) >= _LEAST_COSINE
            rows[some[found]] = self.items[cosines.argmax(axis=1)[found]]
        return rows
