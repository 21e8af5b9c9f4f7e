"""Item-to-item retrieval: the items that the user's latest ones suggest, by a trained table.

The table is the sum of those that the ranker reads as a feature (`ItemItemTables`). "Votes" are
scores on a scale that all retrievers share, by which the ranker's candidates are chosen.
"""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.data.csr import Csr, dense_block
from nearkin.kernels import scratch
from nearkin.kernels.merging import NEGLIGIBLE, sum_of_rows
from nearkin.query.query import Query
from nearkin.query.scored import Scored
from nearkin.query.user_state import FADING_VIEW
from nearkin.retrievers.retriever import Retriever


@dataclass(frozen=True)
class ItemItemRetriever(Retriever):
    """Sums the item-to-item table's rows of the user's latest items, the newer weighing more."""

    name = "item-to-item"
    weight = 3.0
    sets_scale = True
    table: Csr  # (trained items, trained items)

    def retrieve(self, query: Query, count: int) -> Scored:
        return self._suggested(query).best(count, query.space.ties)

    def retrieve_with_votes(self, query: Query) -> Scored:
        """Votes for every suggested item, since picking the best would cost more than it saves."""
        return self.as_votes(self._suggested(query))

    def reasons(self, query: Query, causes: Rows, items: Rows) -> Floats:
        """(causes, items): how much each of these history items adds to each item's score."""
        rows, weights = _weighted_history(query)
        counts = (weights > NEGLIGIBLE) & (rows >= 0)
        cause_rows = query.space.trained_rows(causes)
        cause_weights = (cause_rows[:, None] == rows[counts]) @ weights[counts]
        shares = cause_weights[:, None] * dense_block(self.table, cause_rows, items)
        return np.asarray(self.weight * shares / (shares.sum(axis=0).max() + 1e-20))

    def _suggested(self, query: Query) -> Scored:
        rows, weights = _weighted_history(query)
        arrays = self.table.indptr, self.table.indices, self.table.data
        totals = scratch.zeros(len(query.eligible))
        return Scored(*sum_of_rows(*arrays, rows, weights, query.eligible, totals))


def _weighted_history(query: Query) -> tuple[Rows, Floats]:
    """The table's row for each of the user's latest events, or -1, and the weight of each."""
    return query.embedding.recent_rows, query.user.recent.views[FADING_VIEW]
