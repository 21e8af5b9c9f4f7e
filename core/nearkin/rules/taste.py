"""Reorders search results of similar relevance by the user's taste and by what sells now.

A search score is a whole number, its tier, plus a relevance below 1. See `text/matching.py`.
"""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats
from nearkin.query.query import Query
from nearkin.query.scored import Ranking, Scored
from nearkin.retrievers.retriever import Scorer
from nearkin.rules.rule import Rule
from nearkin.text.priors import relative_popularity

# The most that each adds to a relevance, as a share of it. Together with the popularity prior they
# must stay below doubling it, or an item could rise a tier.
_TASTE_LIFT = 0.5
_SALES_LIFT = 0.15


@dataclass(frozen=True, eq=False)
class TasteRule(Rule):
    """Raises the relevance part of the scores in the list's first block. No item changes tier."""

    chart: Scorer  # what sells now
    is_personal: bool

    def apply(self, query: Query, ranking: Ranking) -> Ranking:
        head = next(ranking)
        yield self._lifted(query, head) if len(head) > 1 else head
        yield from ranking

    def _lifted(self, query: Query, head: Scored) -> Scored:
        lifts = _SALES_LIFT * relative_popularity(self.chart.scores(query, head.items))
        if self.is_personal:
            lifts += _TASTE_LIFT * _from_zero_to_one(query.embedding.scores_of(head.items))
        relevance = head.scores - np.floor(head.scores)
        return Scored(head.items, head.scores + lifts * relevance).in_order(query.space.ties)


def _from_zero_to_one(scores: Floats) -> Floats:
    above_lowest = scores - scores.min()
    return np.asarray(above_lowest / (float(above_lowest.max()) or 1))
