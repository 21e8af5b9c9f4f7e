"""Serves the list of items that the caller sent, in the reranker's order, as a retriever.

`pipeline/callers_list.py` scores the items. As a retriever, they pass through the same filters and
rules as any other list. An item's "taste" is the user's standardized score for it.
"""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.query.query import Query
from nearkin.query.scored import Scored
from nearkin.retrievers.retriever import Retriever
from nearkin.retrievers.vector import method_reasons

_STEP = np.float32(2**-22)  # between equal scores: the least that float32 is sure to keep


@dataclass(frozen=True, eq=False)
class CallersListRetriever(Retriever):
    """The whole list is scored before any filter, so a filter moves none of the other items."""

    name = "candidates"
    ranked: Scored
    favoured: Rows  # the items that the user's taste has raised

    @classmethod
    def of(cls, items: Rows, scores: Floats, taste: Floats) -> "CallersListRetriever":
        """Sort by score, and nudge ties apart so that the caller's order decides in every rule."""
        order = (-scores).argsort(kind="stable")
        falling = scores[order] * (1 - _STEP * np.arange(len(order), dtype=np.float32))
        return cls(Scored(items[order], falling), items[taste > 0])

    def retrieve(self, query: Query, count: int) -> Scored:
        return self.ranked[query.eligible[self.ranked.items].nonzero()[0][:count]]

    def reasons(self, query: Query, causes: Rows, items: Rows) -> Floats:
        """An item that the user has had is its own reason. Taste explains the favoured items."""
        shares = np.zeros((len(causes), len(items)), np.float32)
        are_favoured = np.isin(items, self.favoured)
        if are_favoured.any():
            by_taste = np.maximum(method_reasons(query, causes, items[are_favoured]), 0)
            shares[:, are_favoured] = by_taste / (by_taste.sum(axis=0) + 1e-20)
        return np.asarray(shares + (causes[:, None] == items), np.float32)
