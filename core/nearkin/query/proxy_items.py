"""No method knows a new item, so in a history a trained one with much the same text stands in."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy import sparse

from nearkin.arrays import Floats, Rows
from nearkin.data.sorting import entries_of
from nearkin.data.texts import Texts

_MOST_OFFERED = 20_000
_LEAST_COSINE = 0.2
_MOST_REMEMBERED = 10_000


@dataclass(frozen=True, eq=False)
class PopularTexts:
    """The most popular trained items, by their terms."""

    items: Rows  # the more popular first, so that it wins a tie
    by_term: sparse.csr_array

    @classmethod
    def fit(cls, texts: Texts, popularity: Floats) -> Self:
        items = np.argsort(-popularity, kind="stable")[:_MOST_OFFERED]
        return cls(items, texts.take(items).T.tocsr())


@dataclass(frozen=True, eq=False)
class ProxyItems:
    offered: PopularTexts
    texts: Texts  # as they are now
    _found: dict[int, int] = field(default_factory=dict)

    def row_for(self, item: int) -> int:
        """-1 if no trained item is like it."""
        row = self._found.get(item)
        if row is None:
            row = self._most_alike(item)
            if len(self._found) < _MOST_REMEMBERED:
                self._found[item] = row
        return row

    def _most_alike(self, item: int) -> int:
        own = self.texts.entries(np.array([item]))
        by_term = self.offered.by_term
        entries, starts = entries_of(by_term.indptr, own.indices)
        products = by_term.data[entries] * own.data.repeat(np.diff(starts))
        cosines = np.bincount(by_term.indices[entries], products, minlength=1)
        best = cosines.argmax()
        return int(self.offered.items[best]) if cosines[best] >= _LEAST_COSINE else -1
