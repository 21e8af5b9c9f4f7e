"""Retrieves the items that the user already has, by the probability of taking each again next.

It makes the list "buy again". `shelves/repurchase.py` has the model.
"""

from dataclasses import dataclass

from nearkin.query.query import Query
from nearkin.query.scored import NO_ITEMS, Scored
from nearkin.retrievers.retriever import Retriever
from nearkin.scoring.query_batch import MOST_EVENTS
from nearkin.shelves.repurchase import RepurchaseModel


@dataclass(frozen=True)
class RepurchaseRetriever(Retriever):
    name = "repurchase"
    model: RepurchaseModel

    def retrieve(self, query: Query, count: int) -> Scored:
        owned = query.user.owned.in_order().latest(MOST_EVENTS)
        if not query.eligible[owned.items].any():
            return NO_ITEMS
        own = Scored(*self.model.probabilities(owned, query.user.now))
        return own[query.eligible[own.items]].best(count, query.space.ties)
