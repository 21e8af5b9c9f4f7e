"""A batch of users to score items for, with their histories."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Mask, Rows
from nearkin.data.graph import Graph
from nearkin.data.histories import Histories

# How many of a user's events are scored. Older ones only count as seen, which bounds the work.
MOST_EVENTS = 5000
_BLOCK_CELLS = 1 << 21  # people times items; a block should stay in the cache


@dataclass(frozen=True, eq=False)
class QueryBatch:
    """For each user: the current history, and the history that training saw.

    Both are kept because a known user with new events is not embedded afresh. Their trained vector
    is shifted by the difference between the fold-ins of the two histories.
    """

    histories: Histories
    users: Rows  # each user's trained row, or -1
    trained: Histories
    moved: Mask  # the users who are unknown, or have changed since training

    @classmethod
    def of(cls, graph: Graph, users: Rows, *, in_order: bool = False) -> "QueryBatch":
        """These users of a graph, with the graph's histories."""
        histories = (graph.histories if in_order else graph.pairs).take(users)
        return cls(histories, users, histories, np.zeros(len(users), bool))

    @classmethod
    def as_trained(cls, users: Rows, histories: Histories) -> "QueryBatch":
        """Users with only their latest events, as in a request. Row -1 is an unknown user."""
        histories = histories.latest(MOST_EVENTS)
        return cls(histories, users, histories, users < 0)

    @classmethod
    def anonymous(cls, histories: Histories) -> "QueryBatch":
        return cls.as_trained(np.full(len(histories), -1), histories)

    def __len__(self) -> int:
        return len(self.users)

    def take(self, places: Rows) -> "QueryBatch":
        """The users at these indexes, which must be distinct and ascending."""
        if len(places) == len(self):
            return self
        histories = self.histories.take(places)
        trained = histories if self.trained is self.histories else self.trained.take(places)
        return QueryBatch(histories, self.users[places], trained, self.moved[places])

    def blocks(self, items: int) -> Iterator[tuple[Rows, "QueryBatch"]]:
        """Yield indexes and sub-batches whose scores for `items` items fit in the CPU's cache."""
        size = _BLOCK_CELLS // max(items, 1) + 1
        for places in np.split(np.arange(len(self)), range(size, len(self), size)):
            yield places, self.take(places)
