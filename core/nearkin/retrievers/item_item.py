"""The items that the user's latest ones suggest, by the tables that training made."""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.data.csr import Csr
from nearkin.kernels.tables import eligible_entries, sum_by_item
from nearkin.query.query import Query
from nearkin.query.scored import Scored
from nearkin.query.user_state import FADING_VIEW
from nearkin.retrievers.retriever import Retriever

_NEGLIGIBLE = 1e-3  # an event's share of the history


@dataclass(frozen=True)
class ItemItemRetriever(Retriever):
    name = "item-to-item"
    weight = 3.0
    sets_scale = True
    table: Csr  # (trained items, trained items)

    def retrieve(self, query: Query, count: int) -> Scored:
        return self._suggested(query).best(count, query.space.ties)

    def votes(self, query: Query) -> Scored:
        """For all that it suggests: to pick the best of them would cost more than it saves."""
        return self.as_votes(self._suggested(query))

    def reasons(self, query: Query, causes: Rows, items: Rows) -> Floats:
        size = query.space.trained_size
        rows, weights = _weighted_history(query)
        cause_rows = query.space.trained_rows(causes)
        cause_weights = np.bincount(rows, weights, size)[cause_rows] * (cause_rows >= 0)
        counting = cause_weights.nonzero()[0]
        trained = (items < size).nonzero()[0]
        shares = np.zeros((len(causes), len(items)), np.float32)
        linked = self.table[cause_rows[counting]][:, items[trained]].toarray()
        shares[counting[:, None], trained] = cause_weights[counting, None] * linked
        return np.asarray(self.weight * shares / (shares.sum(axis=0).max() + 1e-20))

    def _suggested(self, query: Query) -> Scored:
        rows, weights = _weighted_history(query)
        table = self.table
        entries = eligible_entries(
            table.indptr, table.indices, table.data, rows, weights, query.eligible
        )
        return Scored(*sum_by_item(*entries, query.space.size))


def _weighted_history(query: Query) -> tuple[Rows, Floats]:
    """The table's rows for the user's latest events, and the weight of each."""
    weights = query.user.recent.views[FADING_VIEW]
    rows = query.embedding.trained_rows
    rows = rows[len(rows) - len(weights) :]
    counts = (weights > _NEGLIGIBLE) & (rows >= 0)
    return rows[counts], weights[counts]
