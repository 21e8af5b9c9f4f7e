"""Those for whom items are scored."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Mask, Rows
from nearkin.data.graph import Graph
from nearkin.data.histories import Histories

MOST_EVENTS = 5000  # older ones only count as seen, which bounds the work of a request
_BLOCK_CELLS = 1 << 21  # people times items; a block should stay in the cache


@dataclass(frozen=True, eq=False)
class QueryBatch:
    """Each one's whole history, and what training knew of them."""

    histories: Histories
    users: Rows  # each one's trained row, or -1
    trained: Histories
    moved: Mask  # who is not a user just as training left them

    @classmethod
    def of(cls, graph: Graph, users: Rows, *, in_order: bool = False) -> "QueryBatch":
        """Users of a graph, as it has them."""
        histories = (graph.histories if in_order else graph.pairs).take(users)
        return cls(histories, users, histories, np.zeros(len(users), bool))

    @classmethod
    def as_trained(cls, users: Rows, histories: Histories) -> "QueryBatch":
        """As a request would see them. A user of -1 has only their history."""
        histories = histories.latest(MOST_EVENTS)
        return cls(histories, users, histories, users < 0)

    @classmethod
    def anonymous(cls, histories: Histories) -> "QueryBatch":
        return cls.as_trained(np.full(len(histories), -1), histories)

    def __len__(self) -> int:
        return len(self.users)

    def take(self, places: Rows) -> "QueryBatch":
        """Those at these places, which must be distinct and rising."""
        if len(places) == len(self):
            return self
        histories = self.histories.take(places)
        trained = histories if self.trained is self.histories else self.trained.take(places)
        return QueryBatch(histories, self.users[places], trained, self.moved[places])

    def blocks(self, items: int) -> Iterator[tuple[Rows, "QueryBatch"]]:
        """Some at a time, with their places, so that their scores for so many items are few."""
        size = _BLOCK_CELLS // max(items, 1) + 1
        for places in np.split(np.arange(len(self)), range(size, len(self), size)):
            yield places, self.take(places)
