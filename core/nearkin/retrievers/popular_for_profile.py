"""Cold start for a user who has attributes, such as an age, but no events to recommend from.

An item's score is its popularity (the `chart`) times its lift: its predicted share among users with
these attributes (the `profile`), divided by its share among all users.
"""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.query.query import Query
from nearkin.query.scored import Scored
from nearkin.retrievers.popular import PopularRetriever
from nearkin.retrievers.retriever import Scorer

_FEWEST_CONTENDERS = 1000  # at least this many of the most popular items are rescored


@dataclass(frozen=True, eq=False)
class PopularForProfileRetriever(Scorer):
    name = PopularRetriever.name
    chart: Scorer

    def scores(self, query: Query, items: Rows) -> Floats:
        scores = self.chart.scores(query, items)
        profile = query.user.profile
        return scores if profile is None else scores * profile.lifts(items)

    def retrieve(self, query: Query, count: int) -> Scored:
        """Score only the chart's leaders, and the items that attributes can lift."""
        profile = query.user.profile
        if profile is None:
            return self.chart.retrieve(query, count)
        leaders = self.chart.retrieve(query, max(count, _FEWEST_CONTENDERS)).items
        liftable = profile.model.items
        items = np.union1d(leaders, liftable[query.eligible[liftable]])
        return Scored(items, self.scores(query, items)).best(count, query.space.ties)
