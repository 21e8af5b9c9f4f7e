"""Those for whom items are scored."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nearkin.arrays import Floats, Mask, Rows
from nearkin.data.graph import Graph
from nearkin.data.histories import Histories
from nearkin.scoring.recency import Recency

_BLOCK_CELLS = 1 << 21  # people times items; a block should stay in the cache
_CELLS_AN_EVENT = 128  # what a sparse term gathers for it, about
MOST_EVENTS = 5000  # older ones only count as seen, which bounds the work of a request
_RECENT_EVENTS = 64


@dataclass(frozen=True, eq=False)
class People:
    """Each one's whole history, and what training knew of them."""

    histories: Histories
    users: Rows  # each one's trained row, or -1
    trained: Histories
    moved: Mask  # who is not a user just as training left them
    idle: Floats  # seconds since the last event, of those who have moved; otherwise 0

    @classmethod
    def of(cls, graph: Graph, users: Rows, *, in_order: bool = False) -> "People":
        """Users of a graph, as it has them."""
        histories = (graph.histories if in_order else graph.pairs).take(users)
        return cls(histories, users, histories, np.zeros(len(users), bool), np.zeros(len(users)))

    @classmethod
    def anonymous(cls, histories: Histories) -> "People":
        users = np.full(len(histories), -1)
        return cls(histories, users, histories.take(users), users < 0, np.zeros(len(users)))

    @classmethod
    def continued(
        cls, users: Rows, trained: Histories, later: Histories | None, now: Floats | None = None
    ) -> "People":
        """With what they did after training. This is the one place where histories are joined.

        `now` is the log's latest time as each one asks, which a request's own events take.
        """
        trained, idle = trained.latest(MOST_EVENTS), np.zeros(len(users))
        if later is None or not len(later.items):
            return cls(trained, users, trained, users < 0, idle)
        histories, active = trained.then(later).latest(MOST_EVENTS), later.lengths > 0
        if now is not None and histories.times is not None:
            times = np.minimum(histories.times, now[histories.people])
            idle[active] = now[active] - times[histories.starts[1:][active] - 1]
            histories = replace(histories, times=times)
        return cls(histories, users, trained, (users < 0) | active, idle)

    @cached_property
    def ago(self) -> Recency:
        return Recency(self.histories)

    @cached_property
    def recent(self) -> Recency:
        events = self.histories.latest(_RECENT_EVENTS)
        return self.ago if events is self.histories else Recency(events)

    def __len__(self) -> int:
        return len(self.users)

    def take(self, places: Rows) -> "People":
        """Those at these places, which must be distinct and rising."""
        if len(places) == len(self):
            return self
        histories = self.histories.take(places)
        trained = histories if self.trained is self.histories else self.trained.take(places)
        return People(histories, self.users[places], trained, self.moved[places], self.idle[places])

    def blocks(self, items: int) -> Iterator[tuple[Rows, "People"]]:
        """Some at a time, with their places, so that their scores for so many items are few."""
        cells = (items + _CELLS_AN_EVENT * self.histories.lengths).cumsum() // _BLOCK_CELLS
        if not len(self) or cells[0] == cells[-1]:
            yield np.arange(len(self)), self
            return
        for places in np.split(np.arange(len(self)), np.flatnonzero(np.diff(cells)) + 1):
            yield places, self.take(places)
