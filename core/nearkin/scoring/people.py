"""Those for whom items are scored."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Mask, Rows
from nearkin.data.graph import Graph
from nearkin.data.histories import Histories

_BLOCK_CELLS = 1 << 21  # people times items; a block should stay in the cache
_CELLS_AN_EVENT = 128  # what a sparse term gathers for it, about
_MOST_EVENTS = 5000  # older ones only count as seen, which bounds the work of a request


@dataclass(frozen=True, eq=False)
class People:
    """Each one's whole history, and what training knew of them."""

    histories: Histories
    users: Rows  # each one's trained row, or -1
    trained: Histories
    moved: Mask  # who is not a user just as training left them

    @classmethod
    def of(cls, graph: Graph, users: Rows, *, in_order: bool = False) -> "People":
        """Users of a graph, as it has them."""
        histories = (graph.histories if in_order else graph.pairs).take(users)
        return cls(histories, users, histories, np.zeros(len(users), bool))

    @classmethod
    def anonymous(cls, histories: Histories) -> "People":
        users = np.full(len(histories), -1)
        return cls(histories, users, histories.take(users), users < 0)

    @classmethod
    def continued(cls, users: Rows, trained: Histories, later: Histories | None) -> "People":
        """With what they did after training. This is the one place where histories are joined."""
        trained = trained.latest(_MOST_EVENTS)
        if later is None or not len(later.items):
            return cls(trained, users, trained, users < 0)
        histories = trained.then(later).latest(_MOST_EVENTS)
        return cls(histories, users, trained, (users < 0) | (later.lengths > 0))

    def __len__(self) -> int:
        return len(self.users)

    def take(self, places: Rows) -> "People":
        """Those at these places, which must be distinct and rising."""
        if len(places) == len(self):
            return self
        histories = self.histories.take(places)
        trained = histories if self.trained is self.histories else self.trained.take(places)
        return People(histories, self.users[places], trained, self.moved[places])

    def blocks(self, items: int) -> Iterator[tuple[Rows, "People"]]:
        """Some at a time, with their places, so that their scores for so many items are few."""
        cells = (items + _CELLS_AN_EVENT * self.histories.lengths).cumsum() // _BLOCK_CELLS
        if not len(self) or cells[0] == cells[-1]:
            yield np.arange(len(self)), self
            return
        for places in np.split(np.arange(len(self)), np.flatnonzero(np.diff(cells)) + 1):
            yield places, self.take(places)
