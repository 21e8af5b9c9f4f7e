"""A boost can lift any item into a list, so each group of boosted items gets its own search."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats, Mask, Rows
from nearkin.query.query import Query
from nearkin.query.scored import Scored
from nearkin.retrievers.retriever import Retriever

_PLACES_A_DOUBLING = 12
_MOST_PLACES = 100


@dataclass(frozen=True)
class BoostedRetriever(Retriever):
    """Items with one factor keep their order, so the best of each such group are enough."""

    name = "boosted"
    reserved = True
    inner: Retriever
    groups: Mapping[float, Mask]  # the items that have each factor
    explains: bool = True  # False beside other retrievers that give the same reasons

    def retrieve(self, query: Query, count: int) -> Scored:
        """So many of each group, since which of them are best is for the rule to say."""
        groups = self.groups.values()
        found = (self.inner.retrieve(query.within(group), count) for group in groups)
        return Scored.joined(found).in_order(query.space.ties)

    def additions(self, query: Query, chosen: Rows, room: int) -> Scored:
        """The higher a group's factor, the more candidates it is due. It gets those it lacks."""
        lowest = min(self.groups)
        found = []
        for factor, group in self.groups.items():
            due = min(math.ceil(_PLACES_A_DOUBLING * math.log2(factor / lowest)), _MOST_PLACES)
            lacking = due - int(np.count_nonzero(group[chosen]))
            if lacking > 0:
                found.append(self.inner.retrieve(query.within(group).without(chosen), lacking))
        return Scored.joined(found)

    def reasons(self, query: Query, causes: Rows, items: Rows) -> Floats | None:
        return self.inner.reasons(query, causes, items) if self.explains else None
