"""Keeps a list from holding too many items with one value of an attribute."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Rows
from nearkin.live.attributes import Attributes
from nearkin.query.filters import OneOf
from nearkin.query.query import Query
from nearkin.query.request import Cap
from nearkin.query.scored import Ranking, Scored
from nearkin.rules.rule import Rule

_ITEMS_AT_ONCE = 64
_LONG_BLOCK = 256  # of more items than this, those with a full value are dropped all at once


@dataclass(frozen=True, eq=False)
class CapRule(Rule):
    attributes: Attributes
    cap: Cap
    pinned: Rows | None = None  # items that the list has in any case, and that count

    def apply(self, query: Query, ranking: Ranking) -> Ranking:
        tally = self.tally()
        for block in tally.thinned(ranking):
            yield tally.admitted(block)

    def tally(self) -> "CapTally":
        """For one list."""
        tally = CapTally(self.attributes, self.cap)
        if self.pinned is not None:
            tally.add(self.pinned)
        return tally


class CapTally:
    """How many items of one list have each value."""

    def __init__(self, attributes: Attributes, cap: Cap) -> None:
        self._attributes = attributes
        self._cap = cap
        self._counts: Counter[str | float] = Counter()

    def add(self, items: Rows) -> None:
        """Count these, whether there is room or not."""
        for values in self._attributes.values(self._cap.attribute, items):
            self._counts.update(set(values))

    def admitted(self, items: Scored) -> Scored:
        """Those that the cap has room for. They are counted."""
        admitted = np.zeros(len(items), bool)
        for place, values in enumerate(self._attributes.values(self._cap.attribute, items.items)):
            if all(self._counts[value] < self._cap.most for value in values):
                self._counts.update(set(values))
                admitted[place] = True
        return items[admitted]

    def thinned(self, ranking: Ranking) -> Ranking:
        """In short blocks, and without most of the items that have no room by their turn."""
        for block in ranking:
            while len(block):
                if len(block) > _LONG_BLOCK:
                    block = self._without_full_values(block)
                yield block[:_ITEMS_AT_ONCE]
                block = block[_ITEMS_AT_ONCE:]

    def _without_full_values(self, items: Scored) -> Scored:
        full = tuple(value for value, count in self._counts.items() if count >= self._cap.most)
        if not full:
            return items
        return items[~self._attributes.meeting(OneOf(self._cap.attribute, full))[items.items]]
