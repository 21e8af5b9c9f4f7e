"""Keeps a list from holding too many items with one value of an attribute.

For example, at most three items of one brand. An item over the cap is dropped, and the rest keep
their order.
"""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Rows
from nearkin.live.attributes import Attributes, Values
from nearkin.query.filters import OneOf
from nearkin.query.query import Query
from nearkin.query.request import Cap
from nearkin.query.scored import Ranking, Scored
from nearkin.rules.rule import Rule

# Items are checked one by one, so the list is read in short blocks and no further than needed.
_FIRST_BLOCK = 24  # items; enough for most pages
_LATER_BLOCKS = 64
_LONG_BLOCK = 256  # in a longer block, the items whose value is at the cap are dropped in bulk


@dataclass(frozen=True, eq=False)
class CapRule(Rule):
    attributes: Attributes
    cap: Cap
    pinned: Rows | None = None  # items that the list has in any case; they count towards the cap

    def apply(self, query: Query, ranking: Ranking) -> Ranking:
        tally = self.tally()
        for block in tally.short_blocks(ranking):
            yield tally.admitted(block)

    def tally(self) -> "CapTally":
        """A new tally for one list, with the pinned items already counted."""
        tally = CapTally(self.attributes, self.cap)
        if self.pinned is not None:
            tally.add(self.pinned)
        return tally


class CapTally:
    """How many items of one list have each value."""

    def __init__(self, attributes: Attributes, cap: Cap) -> None:
        self._attributes = attributes
        self._cap = cap
        self._counts: dict[str | float, int] = {}
        self._full_values: set[str | float] = set()

    def add(self, items: Rows) -> None:
        """Count these items, whether the cap has room for them or not."""
        for values in self._attributes.values(self._cap.attribute, items):
            self._count(values)

    def admitted(self, items: Scored) -> Scored:
        """Count and return the items that the cap has room for, in order."""
        values = self._attributes.values(self._cap.attribute, items.items)
        are_admitted = list(map(self._admit, values))
        return items if all(are_admitted) else items[np.array(are_admitted)]

    def admit(self, item: int) -> bool:
        """Count one item if the cap has room for it, and return whether it had."""
        [values] = self._attributes.values(self._cap.attribute, np.array([item]))
        return self._admit(values)

    def short_blocks(self, ranking: Ranking) -> Ranking:
        """The ranking in short blocks, without most of the items whose value has hit the cap."""
        size = _FIRST_BLOCK
        for block in ranking:
            while len(block):
                if len(block) > _LONG_BLOCK:
                    block = self._without_full_values(block)
                yield block[:size]
                block = block[size:]
                size = _LATER_BLOCKS

    def _admit(self, values: Values) -> bool:
        has_room = self._full_values.isdisjoint(values)
        if has_room:
            self._count(values)
        return has_room

    def _count(self, values: Values) -> None:
        for value in set(values):
            self._counts[value] = self._counts.get(value, 0) + 1
            if self._counts[value] >= self._cap.most:
                self._full_values.add(value)

    def _without_full_values(self, items: Scored) -> Scored:
        if not self._full_values:
            return items
        has_full_value = OneOf(self._cap.attribute, tuple(self._full_values))
        are_full = self._attributes.meeting(has_full_value)
        return items[~are_full[items.items]]
