"""Keeps a list from holding too many items with one value of an attribute."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from nearkin.live.attributes import Attributes
from nearkin.query.filters import OneOf
from nearkin.query.query import Query
from nearkin.query.request import Cap
from nearkin.query.scored import Ranking, Scored
from nearkin.rules.rule import Rule

_ITEMS_AT_ONCE = 64
_LONG_BLOCK = 256  # of more items than this, those with a full value are dropped all at once


@dataclass(frozen=True)
class CapRule(Rule):
    attributes: Attributes
    cap: Cap

    def apply(self, query: Query, ranking: Ranking) -> Ranking:
        counts: Counter[str | float] = Counter()
        for block in ranking:
            while len(block):
                if len(block) > _LONG_BLOCK:
                    block = self._without_full_values(block, counts)
                yield self._admitted(block[:_ITEMS_AT_ONCE], counts)
                block = block[_ITEMS_AT_ONCE:]

    def _admitted(self, items: Scored, counts: Counter[str | float]) -> Scored:
        """Those that the cap has room for. They are added to the counts."""
        admitted = np.zeros(len(items), bool)
        for place, values in enumerate(self.attributes.values(self.cap.attribute, items.items)):
            if all(counts[value] < self.cap.most for value in values):
                counts.update(set(values))
                admitted[place] = True
        return items[admitted]

    def _without_full_values(self, items: Scored, counts: Counter[str | float]) -> Scored:
        full = tuple(value for value, count in counts.items() if count >= self.cap.most)
        if not full:
            return items
        return items[~self.attributes.meeting(OneOf(self.cap.attribute, full))[items.items]]
