"""Retrieves the items that are often taken together with the basket that a request names."""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.data.histories import Histories
from nearkin.query.query import Query
from nearkin.retrievers.retriever import Scorer
from nearkin.shelves.together import Together


@dataclass(frozen=True)
class BasketRetriever(Scorer):
    name = "basket"
    together: Together

    def scores(self, query: Query, items: Rows) -> Floats:
        rows = query.space.trained_rows(query.user.session)
        basket = Histories.of_sessions([rows[rows >= 0]]).summed
        scores = self.together.scores(basket)[0]
        return np.asarray(scores.take(items, mode="clip") * (items < len(scores)))

    def reasons(self, query: Query, causes: Rows, items: Rows) -> Floats:
        rows = query.space.trained_rows(causes)
        in_basket = (np.isin(causes, query.user.session) & (rows >= 0)).nonzero()[0]
        trained = (items < query.space.trained_size).nonzero()[0]
        shares = np.zeros((len(causes), len(items)), np.float32)
        companions = self.together.companions[rows[in_basket]]
        shares[in_basket[:, None], trained] = companions[:, items[trained]].toarray()
        return shares
