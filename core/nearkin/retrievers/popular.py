"""Retrieves the top items of a popularity chart, which is the same for every user.

A chart is a score for each item, such as its recent sales. It makes the best-seller and trending
lists, and may also supply candidates to a ranker. Lists differ only in which items are
"eligible": those that the request may show, after its filters and without the user's seen items.
"""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.cached import cached
from nearkin.query.query import Query
from nearkin.query.scored import Scored, best_eligible
from nearkin.retrievers.retriever import Scorer

_LEADERS = 1024  # top items that are kept sorted; they are enough for most requests


@dataclass(frozen=True, eq=False)
class PopularRetriever(Scorer):
    name = "popular"
    # Retrievers vote for a ranker's candidates. This is the vote for the chart's best item, where a
    # retriever's default is 1.
    weight = 0.3
    chart: Floats  # scores by item row; rows beyond its end score 0
    ties: Rows  # the items' tie-breakers

    def scores(self, query: Query, items: Rows) -> Floats:
        return np.asarray(self.chart.take(items, mode="clip") * (items < len(self.chart)))

    def retrieve(self, query: Query, count: int) -> Scored:
        leaders = self.leaders[query.eligible[self.leaders]][:count]
        if len(leaders) < count:
            return super().retrieve(query, count)
        return Scored(leaders, self.chart[leaders])

    @cached
    def leaders(self) -> Rows:
        """The chart's top items, best first. Each scores above zero and above every non-leader."""
        leaders = best_eligible(self.chart, np.ones(len(self.chart), bool), _LEADERS, floor=0.0)
        if len(leaders) >= _LEADERS:  # the last may tie with items that were left out
            leaders = leaders[self.chart[leaders] > self.chart[leaders].min()]
        return Scored(leaders, self.chart[leaders]).in_order(self.ties).items
