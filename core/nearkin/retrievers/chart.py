"""Lists that are the same for everyone, but for what each may not get."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.query.query import Query
from nearkin.query.scored import Scored
from nearkin.retrievers.retriever import Scorer

_LEADERS = 1024  # most requests are answered from so many of the best


@dataclass(frozen=True, eq=False)
class ChartRetriever(Scorer):
    name = "popular"
    weight = 0.3
    chart: Floats  # a score for each of the first so many items; the others have 0

    def scores(self, query: Query, items: Rows) -> Floats:
        return np.asarray(self.chart.take(items, mode="clip") * (items < len(self.chart)))

    def retrieve(self, query: Query, count: int) -> Scored:
        leaders = self._leaders[query.eligible[self._leaders]]
        if len(leaders) < count:
            return super().retrieve(query, count)
        return Scored(leaders, self.chart[leaders]).best(count, query.space.ties)

    @cached_property
    def _leaders(self) -> Rows:
        """The items that score higher than all the others, and above zero."""
        place = len(self.chart) - _LEADERS
        bar = np.partition(self.chart, place)[place] if place > 0 else 0
        return np.flatnonzero(self.chart > max(bar, 0))
