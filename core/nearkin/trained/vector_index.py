"""Searches the trained items' vectors, among those that a request allows.

The search itself is an index plugin's, such as FAISS. This wrapper asks it for more items than are
needed, since the caller scores them again exactly, and skips it where few items are eligible.
"""

import math
from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats, Mask, Rows
from nearkin.plugin.roles import Index, Searcher
from nearkin.scoring.match import Match
from nearkin.trained.shortlist import Shortlist

_SPARE = 16  # items that an exact search gives beyond those needed, to settle ties
_DIRECT_SHARE = 4  # an exact search costs more than scoring one in so many of the items


@dataclass(frozen=True, eq=False)
class VectorIndex:
    """An index plugin's searcher, with the rules for how deep to search, and when not to."""

    index: Index
    searcher: Searcher
    shortlist: Shortlist | None = None  # for an MLP
    surplus: int = 1  # an approximate search returns at least 40 times this many items
    recall: float = 1.0  # of the exact top 10, as measured when the index was built

    @property
    def exact(self) -> bool:
        return self.index.exact and self.shortlist is None

    def depth(self, count: int) -> int:
        """How many items a search must give, to hold the best `count`."""
        return count + _SPARE if self.exact else max(3 * count, 40 * self.surplus)

    def search(self, match: Match, vector: Floats, eligible: Mask, count: int) -> Rows:
        """Eligible items, in no order, among which are the `count` that match the vector best."""
        if self.are_few(eligible, count):
            return eligible.nonzero()[0]
        queries = self.index_queries(match, vector)
        found = self.searcher.search_among(queries, self.depth(count), eligible)
        return found.astype(np.int64, copy=False)

    def are_few(self, eligible: Mask, count: int) -> bool:
        """Whether to score them all costs less than to search for the best `count`."""
        depth = self.depth(count)
        few = len(eligible) // _DIRECT_SHARE if self.exact else math.isqrt(depth * len(eligible))
        return bool(np.count_nonzero(eligible) <= max(few, depth))

    def index_queries(self, match: Match, vectors: Floats) -> Floats:
        """Users' vectors in the form that the index takes."""
        if self.shortlist is not None:
            vectors = self.shortlist.queries(match, vectors)
        elif match.bias is not None:
            # The index holds each item's bias as one more dimension.
            vectors = np.hstack([vectors, np.ones((len(vectors), 1), np.float32)])
        return np.ascontiguousarray(vectors, np.float32)
