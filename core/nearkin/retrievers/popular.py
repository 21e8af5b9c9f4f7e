"""Lists that are the same for everyone, but for what each may not get."""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.cached import cached
from nearkin.query.query import Query
from nearkin.query.scored import Scored
from nearkin.retrievers.retriever import Scorer

_LEADERS = 1024  # most requests are answered from so many of the best


@dataclass(frozen=True, eq=False)
class PopularRetriever(Scorer):
    name = "popular"
    weight = 0.3
    chart: Floats  # a score for each of the first so many items; the others have 0
    ties: Rows  # those of the items

    def scores(self, query: Query, items: Rows) -> Floats:
        return np.asarray(self.chart.take(items, mode="clip") * (items < len(self.chart)))

    def retrieve(self, query: Query, count: int) -> Scored:
        leaders = self.leaders[query.eligible[self.leaders]][:count]
        if len(leaders) < count:
            return super().retrieve(query, count)
        return Scored(leaders, self.chart[leaders])

    @cached
    def leaders(self) -> Rows:
        """The items that score higher than all the others, and above zero, best first."""
        place = len(self.chart) - _LEADERS
        bar = np.partition(self.chart, place)[place] if place > 0 else 0
        leaders = np.flatnonzero(self.chart > max(bar, 0))
        return Scored(leaders, self.chart[leaders]).in_order(self.ties).items
