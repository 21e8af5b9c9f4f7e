"""Some people, each with the items that a ranker is to score."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.data.texts import Texts
from nearkin.scoring.people import People

CANDIDATES = 200


class Votes(NamedTuple):
    """For candidates. One person may give an item several."""

    people: Rows
    items: Rows
    values: Floats  # about 1 for a person's best


@dataclass(frozen=True, eq=False)
class Pool:
    people: People
    items: Rows  # (people, any): distinct items, or -1
    size: int  # how many items were trained on; those from here on are new
    keys_of: Callable[[Rows], Floats]
    texts: Texts | None = None

    @cached_property
    def trained(self) -> Rows:
        """`items`, with -1 for the new ones too."""
        return np.where(self.items < self.size, self.items, -1)

    def places(self, people: Rows, items: Rows) -> Rows:
        """Where each trained item is in that person's row, or -1."""
        return self._places.take(people * np.int64(self.size + 1) + items)

    def sums(self, people: Rows, places: Rows, values: Floats) -> Floats:
        """(people, any, items), from (any, entries) of values that lie at these places."""
        cells, shape = people * self.items.shape[1] + places, self.items.shape
        sums = [np.bincount(cells, row, self.items.size).reshape(shape) for row in values]
        return np.stack(sums, axis=1, dtype=np.float32)

    @cached_property
    def _places(self) -> Rows:
        count, width = self.items.shape
        places = np.full((count, self.size + 1), -1, np.min_scalar_type(-width - 1))
        places[np.arange(count)[:, None], self.trained] = np.arange(width)
        return places.ravel()
