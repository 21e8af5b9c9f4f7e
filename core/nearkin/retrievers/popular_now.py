"""The items with the largest share of the latest events."""

from dataclasses import dataclass

import numpy as np

from nearkin.query.query import Query
from nearkin.query.scored import Scored
from nearkin.retrievers.retriever import Retriever

_LARGE_SHARE = 0.02  # of the events; an item with so much has all the votes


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
        """By the share itself, so that a log without favourites brings few candidates."""
        votes = self.weight * np.sqrt(np.minimum(found.scores / _LARGE_SHARE, 1))
        return Scored(found.items, votes)
