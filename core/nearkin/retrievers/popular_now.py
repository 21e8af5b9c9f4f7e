"""Retrieves the items that are popular now: those with the largest share of the latest events.

The shares come from the live counters, and are averaged over their half-lives. It supplies
candidates to a ranker. "Votes" are scores on a scale that all such retrievers share.
"""

from dataclasses import dataclass

import numpy as np

from nearkin.query.query import Query
from nearkin.query.scored import Scored
from nearkin.retrievers.retriever import Retriever

_LARGE_SHARE = 0.02  # an item with this share of the events gets the full weight of votes


@dataclass(frozen=True)
class PopularNowRetriever(Retriever):
    name = "popular now"
    count = 100
    weight = 2.0

    def retrieve(self, query: Query, count: int) -> Scored:
        space = query.space
        items = space.counters.latest_items
        items = items[query.eligible[items]]
        shares = space.counters.shares(items, space.ties)
        return Scored(items, np.add.reduce(shares) / len(shares)).best(count, space.ties)

    def as_votes(self, found: Scored) -> Scored:
        """Votes follow the absolute share, so that a log without hits brings few candidates."""
        votes = self.weight * np.sqrt(np.minimum(found.scores / _LARGE_SHARE, 1))
        return Scored(found.items, votes)
