"""Proxy items: in a user's history, a trained item stands in for a new one with similar text.

A method cannot read an item that it was not trained on, but it can read the proxy.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy import sparse

from nearkin.arrays import Floats, Rows
from nearkin.data.sorting import entries_of
from nearkin.data.texts import Texts

_MOST_CANDIDATES = 20_000  # only this many of the most popular items may be a proxy
_LEAST_COSINE = 0.2  # between the two texts; a less similar item is no proxy
_MOST_CACHED = 10_000  # new items whose proxy is remembered


@dataclass(frozen=True, eq=False)
class PopularTexts:
    """An inverted index of the most popular trained items' texts, from which proxies are chosen."""

    items: Rows  # the more popular first, so that it wins a tie
    by_term: sparse.csr_array  # (terms, items): the transpose of the items' unit text vectors

    @classmethod
    def fit(cls, texts: Texts, popularity: Floats) -> Self:
        items = np.argsort(-popularity, kind="stable")[:_MOST_CANDIDATES]
        return cls(items, texts.take(items).T.tocsr())


@dataclass(frozen=True, eq=False)
class ProxyItems:
    candidates: PopularTexts
    texts: Texts  # as they are now
    _cache: dict[int, int] = field(default_factory=dict)

    def row_for(self, item: int) -> int:
        """The row of a new item's proxy, or -1 if no trained item is similar enough."""
        row = self._cache.get(item)
        if row is None:
            row = self._most_similar(item)
            if len(self._cache) < _MOST_CACHED:
                self._cache[item] = row
        return row

    def _most_similar(self, item: int) -> int:
        """Find the proxy by a sparse product, which reads only the rows of the item's own terms."""
        own = self.texts.entries(np.array([item]))
        by_term = self.candidates.by_term
        entries, starts = entries_of(by_term.indptr, own.indices)
        own_weights = own.data.repeat(np.diff(starts))
        products = by_term.data[entries] * own_weights
        cosines = np.bincount(by_term.indices[entries], products, minlength=1)
        best = cosines.argmax()
        return int(self.candidates.items[best]) if cosines[best] >= _LEAST_COSINE else -1
