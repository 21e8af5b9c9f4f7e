"""Retrieves by popularity, multiplied by each item's lift in the request's context.

A context is a value for each of some columns, such as a country or a device. An item's lift is its
share of the events under that value, over its usual share. One estimate comes from training, and
one from the live counters of recent events.
"""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.query.query import Query
from nearkin.query.scored import Scored
from nearkin.retrievers.popular import PopularRetriever
from nearkin.retrievers.retriever import Scorer


@dataclass(frozen=True, eq=False)
class PopularInContextRetriever(Scorer):
    name = PopularRetriever.name
    everywhere: PopularRetriever

    def scores(self, query: Query, items: Rows) -> Floats:
        scores = self.everywhere.scores(query, items)
        return scores * _lifts(query, items) if query.context.known else scores

    def retrieve(self, query: Query, count: int) -> Scored:
        """Score only the top items overall, in the context and of late, if enough are eligible."""
        if not query.context.known:
            return self.everywhere.retrieve(query, count)
        latest = query.space.counters.latest_items
        contenders = [self.everywhere.leaders, latest, *query.context.favourites()]
        items = np.unique(np.concatenate(contenders))
        items = items[query.eligible[items]]
        if len(items) < count:
            return super().retrieve(query, count)
        return Scored(items, self.scores(query, items)).best(count, query.space.ties)


def _lifts(query: Query, items: Rows) -> Floats:
    """Each item's lift from training times its live lift, multiplied over the context columns.

    Where the two lifts point the same way, only the stronger counts.
    """
    space = query.space
    stored = query.context.stored_lifts(items)
    live = space.counters.context_lifts(items, space.ties, query.context.live_codes)
    lowest = np.minimum(stored, live)
    highest = np.maximum(stored, live)
    return np.asarray(np.clip(stored * live, lowest, highest).prod(axis=0))
