"""Item-to-item retrieval from the live counters.

It finds the items that people have lately taken after, or together with, the user's latest items.
Every recorded event updates the counters, so it knows pairs that training never saw.
"""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.query.query import Query
from nearkin.query.scored import Scored
from nearkin.query.user_state import FADING_VIEW
from nearkin.retrievers.retriever import Retriever

_LATEST_EVENTS = 12  # of the user, whose items' pairs are read


@dataclass(frozen=True)
class LivePairsRetriever(Retriever):
    name = "live item-to-item"
    count = 60
    weight = 3.0

    def retrieve(self, query: Query, count: int) -> Scored:
        _, paired, shares = _weighted_pairs(query)
        return query.tally(paired.ravel(), shares.ravel()).best(count, query.space.ties)

    def reasons(self, query: Query, causes: Rows, items: Rows) -> Floats:
        history, paired, shares = _weighted_pairs(query)
        by_event = (shares[..., None] * (paired[..., None] == items)).sum(axis=(0, 2))
        by_cause = (causes[:, None] == history) @ by_event
        return np.asarray(self.weight * by_cause / (by_cause.sum(axis=0).max() + 1e-20))


def _weighted_pairs(query: Query) -> tuple[Rows, Rows, Floats]:
    """The user's latest items, the items paired with each, and those pairs' decayed shares.

    The last two have the shape (2, events, pairs).
    """
    recent = query.user.recent
    history = recent.items[-_LATEST_EVENTS:]
    paired, shares = query.space.counters.pairs(history, query.space.ties)
    return history, paired, shares * recent.views[FADING_VIEW, -_LATEST_EVENTS:, None]
