"""Lists for several people at once."""

from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Rows

_LOWEST = np.finfo(np.float32).min


class Table(NamedTuple):
    """A list in each row, best first. Where a list is short, its items are -1."""

    items: Rows  # (people, k)
    scores: Floats  # (people, k)

    @classmethod
    def empty(cls, people: int, k: int) -> "Table":
        return cls(np.full((people, k), -1), np.full((people, k), -np.inf, np.float32))

    def put(self, places: Rows, lists: "Table") -> None:
        self.items[places], self.scores[places] = lists

    def row(self, place: int) -> tuple[Rows, Floats]:
        filled = self.items[place] >= 0
        return self.items[place][filled], self.scores[place][filled]

    def with_best(self, items: Rows, scores: Floats, ties: Rows) -> "Table":
        """With those of these (people, any) scores that earn a place. -inf earns none.

        `items` has their shape, or is one row for all.
        """
        k, bar = self.items.shape[1], self.scores[:, -1:]
        if scores.shape[1] > 2 * k:
            bar = np.maximum(bar, np.partition(scores, -k, axis=1)[:, [-k]])
        cells = (scores >= np.maximum(bar, _LOWEST)).nonzero()
        return self.with_each(cells[0], items[cells[-items.ndim :]], scores[cells], ties)

    def with_each(self, places: Rows, items: Rows, scores: Floats, ties: Rows) -> "Table":
        """With those of these entries that earn a place in the list at theirs."""
        people, k = self.items.shape
        contends = scores >= np.maximum(self.scores[places, -1], _LOWEST)
        places = np.concatenate([np.arange(people).repeat(k), places[contends]])
        items = np.concatenate([self.items.ravel(), items[contends]])
        scores = np.concatenate([self.scores.ravel(), scores[contends]])
        order = np.lexsort((ties[items], -scores, places))
        best = order[np.searchsorted(places[order], np.arange(people))[:, None] + np.arange(k)]
        return Table(items[best], scores[best])
