"""An inverted index: for each term, the items that have it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Rows
from nearkin.kernels.search import entry_places


@dataclass(frozen=True, eq=False)
class Postings:
    """The (term, item, weight) entries of the index, grouped by term as in a CSR matrix."""

    terms: NDArray[np.int64]  # sorted
    starts: NDArray[np.int64]  # (terms + 1,): where each term's entries begin
    items: NDArray[np.int32]  # sorted within each term
    weights: NDArray[np.uint8]  # the term's BM25 weight in the item

    @classmethod
    def of(cls, terms: Rows, items: Rows, weights: Rows) -> Self:
        """Build from (term, item, weight) entries, in which each term's items are ascending."""
        order = np.argsort(terms, kind="stable")
        return cls._of_sorted(terms[order], items[order], weights[order])

    @classmethod
    def empty(cls) -> Self:
        nothing = np.empty(0, np.int64)
        return cls._of_sorted(nothing, nothing, nothing)

    def replaced(self, dropped: Rows, added: "Postings") -> Self:
        """A copy without the `dropped` items' entries, and with the `added` entries merged in."""
        added_terms = added._entry_terms()
        places = entry_places(self.terms, self.starts, self.items, added_terms, added.items)
        terms = np.insert(self._entry_terms(), places, added_terms)
        items = np.insert(self.items, places, added.items)
        weights = np.insert(self.weights, places, added.weights)
        if not len(dropped):
            return self._of_sorted(terms, items, weights)
        old_entries_kept = ~np.isin(self.items, dropped, kind="table")
        kept = np.insert(old_entries_kept, places, True)
        return self._of_sorted(terms[kept], items[kept], weights[kept])

    @classmethod
    def _of_sorted(cls, terms: Rows, items: Rows, weights: Rows) -> Self:
        are_first = np.ones(len(terms) + 1, bool)  # of their term; the extra one marks the end
        are_first[1:-1] = terms[1:] != terms[:-1]
        starts = are_first.nonzero()[0]
        return cls(
            terms[starts[:-1]].astype(np.int64, copy=False),
            starts,
            items.astype(np.int32, copy=False),
            weights.astype(np.uint8, copy=False),
        )

    def _entry_terms(self) -> Rows:
        return self.terms.repeat(np.diff(self.starts))
