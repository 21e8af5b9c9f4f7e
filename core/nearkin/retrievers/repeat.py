"""Retrieves the items of the user's own history, where the request allows repeats.

It supplies candidates to a ranker. A "step" is all of a user's events at one moment, and "votes"
are scores on a scale that all retrievers share.
"""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.query.query import Query
from nearkin.query.scored import NO_ITEMS, Scored
from nearkin.retrievers.retriever import Retriever

_FADE = np.float32(0.97)  # an event's weight is multiplied by this for each step back
_OWN_REASON = 6.0  # more than all other retrievers give, so an item is its own first reason


@dataclass(frozen=True)
class RepeatRetriever(Retriever):
    """An item scores the user's number of events on it, decayed by how many steps ago each was."""

    name = "repeat"
    weight = 1.5
    sets_scale = True

    def retrieve(self, query: Query, count: int) -> Scored:
        history = query.user.history
        if not np.count_nonzero(query.eligible[history.items]):
            return NO_ITEMS
        counts = _FADE ** history.steps_ago.astype(np.float32)
        return query.tally(history.items, counts).best(count, query.space.ties)

    def as_votes(self, found: Scored) -> Scored:
        """Votes follow the decayed count itself, and are not scaled to the best item's."""
        return Scored(found.items, self.weight * found.scores) if len(found) else found

    def reasons(self, query: Query, causes: Rows, items: Rows) -> Floats:
        return np.asarray(_OWN_REASON * (causes[:, None] == items))
