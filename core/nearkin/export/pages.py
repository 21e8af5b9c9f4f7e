"""A batch of users' recommendation lists, as three flat arrays.

Bulk exports pass lists around in this form, which needs no Python object for each entry. Items are
row numbers, not ids.
"""

from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.data.sorting import spans
from nearkin.query.scored import Scored

NO_ITEM = -1  # pads a list that is shorter than the others


class Pages(NamedTuple):
    lengths: Rows  # (users,)
    items: Rows  # one list after another
    scores: Floats

    @classmethod
    def of(cls, lists: list[Scored]) -> "Pages":
        joined = Scored.joined(lists)
        return cls(np.array(list(map(len, lists)), np.int64), joined.items, joined.scores)

    @classmethod
    def joined(cls, parts: list["Pages"]) -> "Pages":
        lengths, items, scores = zip(*parts, strict=True)
        return cls(np.concatenate(lengths), np.concatenate(items), np.concatenate(scores))

    @property
    def users(self) -> Rows:
        """The index of the user of each entry."""
        return np.arange(len(self.lengths)).repeat(self.lengths)

    @property
    def positions(self) -> Rows:
        """Each entry's place in its list, from 0."""
        return spans(np.zeros_like(self.lengths), self.lengths)

    def by_rank(self, depth: int) -> tuple[Rows, Floats]:
        """Items and scores, each (depth, users). A list that has ended has `NO_ITEM`."""
        items = np.full((depth, len(self.lengths)), NO_ITEM, np.int32)
        scores = np.zeros(items.shape, np.float32)
        cells = self.positions, self.users
        items[cells] = self.items
        scores[cells] = self.scores
        return items, scores
