"""Candidates from the index, and from the terms of the score that it cannot see."""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.plugin.roles import Index, Searcher
from nearkin.ranking.shortlist import Shortlist
from nearkin.scoring.match import Match

SPARE = 32  # candidates fetched beyond those needed, as some will be left out
_GUESSES = 4  # an approximate search's, at least, for each item of a list


@dataclass(frozen=True, eq=False)
class Retrieval:
    """The index of a match."""

    index: Index
    searcher: Searcher
    shortlist: Shortlist | None = None  # for an MLP
    surplus: int = 1  # times the usual number of candidates
    recall: float = 1.0  # of the exact top 10, as measured when the index was built

    @property
    def exact(self) -> bool:
        return self.index.exact and self.shortlist is None

    def depth(self, k: int) -> int:
        """How many candidates a list of k needs."""
        return k + SPARE if self.exact else _GUESSES * max(k, 10) * self.surplus

    def search(self, match: Match, queries: Floats, n: int) -> tuple[Floats, Rows]:
        """About the n items that match each query best; exactly those, if `exact`."""
        if self.shortlist is not None:
            queries = self.shortlist.queries(match, queries)
        elif match.bias is not None:
            queries = np.hstack([queries, np.ones((len(queries), 1), np.float32)])
        return self.searcher.search(np.ascontiguousarray(queries, np.float32), n)

    def leading(self, match: Match, queries: Floats, n: int) -> Rows:
        """As `search`, but an index's estimates are not trusted with the order."""
        if self.index.exact:
            return self.search(match, queries, n)[1]
        found = self.search(match, queries, min(max(n, self.depth(1)), len(match.keys)))[1]
        order = np.where(found < 0, np.inf, -match.pairs(queries, found)).argsort(kind="stable")
        return np.asarray(found[np.arange(len(found))[:, None], order[:, :n]])


def with_most_lifted(found: Rows, lifts: Floats | None, n: int) -> Rows:
    """Each one's found items and their n most lifted: distinct, and then -1."""
    items = np.full((len(found), n + found.shape[1]), -1)
    items[:, n:] = found
    for own, row in () if lifts is None else zip(lifts, items, strict=True):
        lifted = (own > 0).nonzero()[0]
        if len(lifted) > n:
            lifted = lifted[own[lifted].argpartition(-n)[-n:]]
        row[: len(lifted)] = lifted
    items.sort(axis=1)
    items[:, 1:][items[:, 1:] == items[:, :-1]] = -1
    items.sort(axis=1)
    return items[:, ::-1][:, : max((items >= 0).sum(axis=1).max(), 1)]
