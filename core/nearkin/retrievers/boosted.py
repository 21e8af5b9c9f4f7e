"""Retrieval under boosts: one search for each group of items with the same boost factor.

A boost multiplies the scores of the items that meet a filter. It can lift any item into a list, so
one unboosted search would miss some. This wraps another retriever, and `rules/boosts.py` then
applies the factors.
"""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats, Mask, Rows
from nearkin.query.query import Query
from nearkin.query.scored import Scored
from nearkin.retrievers.retriever import Retriever

_PLACES_A_DOUBLING = 12  # candidates that a group is due for each doubling of its factor
_MOST_PLACES = 100  # candidates that one group is due at most
_ENOUGH = 40  # candidates, to fill the first pages
_WEAK_BOOST = 2  # a factor that hardly ever lifts a non-candidate to the first page


@dataclass(frozen=True)
class BoostedRetriever(Retriever):
    """Items with the same factor keep their order, so the best of each group are enough."""

    name = "boosted"
    reserved = True
    inner: Retriever
    groups: Mapping[float, Mask]  # the items that have each factor
    explains: bool = True  # False beside other retrievers that give the same reasons

    def retrieve(self, query: Query, count: int) -> Scored:
        """The best `count` of each group, unboosted. `BoostRule` applies the factors later."""
        groups = self.groups.values()
        most = count * len(groups)
        if np.count_nonzero(query.eligible) <= most:  # then one search gives them all
            return self.inner.retrieve(query, most)
        found = (self.inner.retrieve(query.within(group), count) for group in groups)
        return Scored.joined(found).in_order(query.space.ties)

    def additions(self, query: Query, chosen: Rows, room: int) -> Rows:
        """Top up each boosted group's candidates to a quota that grows with its factor.

        Groups whose factors lie within one doubling share a search.
        """
        counts = {
            factor: int(np.count_nonzero(group[chosen])) for factor, group in self.groups.items()
        }
        usual = _usual_factor(counts)
        searches: dict[int, tuple[Mask, int]] = {}  # the items and how many, by doubling
        for factor, group in self.groups.items():
            lacking = _places(factor / usual) - counts[factor]
            if factor > _WEAK_BOOST * usual and lacking > 0:
                doubling = math.ceil(math.log2(factor / usual))
                items, count = searches.get(doubling, (group, 0))
                searches[doubling] = items | group, count + lacking
        found = (
            self.inner.retrieve(query.within(items).without(chosen), count)
            for items, count in searches.values()
        )
        return Scored.joined(found).items

    @property
    def batch_key(self) -> Hashable:
        return self.inner.batch_key, id(self.groups)

    def reasons(self, query: Query, causes: Rows, items: Rows) -> Floats | None:
        return self.inner.reasons(query, causes, items) if self.explains else None


def _usual_factor(counts: Mapping[float, int]) -> float:
    """The highest factor that enough candidates reach, given their number for each factor.

    No further item with that factor or less can overtake those candidates.
    """
    lowest = min(counts)
    reaching = 0
    for factor in sorted(counts, reverse=True):
        reaching += counts[factor]
        if reaching >= max(_ENOUGH, _places(factor / lowest)):
            return factor
    return lowest


def _places(advantage: float) -> int:
    """The quota of candidates for a group whose factor is `advantage` times another's."""
    return min(math.ceil(_PLACES_A_DOUBLING * math.log2(advantage)), _MOST_PLACES)
