"""Retrieves the items that are often taken together with the basket that a request names.

It makes the list "bought together". The basket is the request's `history`, which is `user.session`
here, and `shelves/together.py` has the model.
"""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.data.csr import dense_block
from nearkin.query.query import Query
from nearkin.retrievers.retriever import Scorer
from nearkin.shelves.together import Together


@dataclass(frozen=True)
class BasketRetriever(Scorer):
    name = "basket"
    together: Together

    def scores(self, query: Query, items: Rows) -> Floats:
        rows = query.space.trained_rows(query.user.session)
        scores = self.together.scores(np.unique(rows[rows >= 0]))
        return np.asarray(scores.take(items, mode="clip") * (items < len(scores)))

    def reasons(self, query: Query, causes: Rows, items: Rows) -> Floats:
        rows = query.space.trained_rows(causes)
        rows = np.where(np.isin(causes, query.user.session), rows, -1)
        return dense_block(self.together.companions, rows, items)
