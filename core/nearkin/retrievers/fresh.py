"""The items that training never saw, which no index holds."""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.query.query import Query
from nearkin.query.scored import NO_ITEMS, Scored
from nearkin.retrievers.retriever import Retriever
from nearkin.retrievers.unsold_shortlist import shortlist

_SPARE = 16  # a matrix product rounds in another way than the scores that are served


@dataclass(frozen=True)
class FreshRetriever(Retriever):
    """Those whose cold-start vector matches the user's, and whose text is like their items'."""

    name = "fresh"
    count = 80
    reserved = True

    def retrieve(self, query: Query, count: int) -> Scored:
        space = query.space
        if space.size == space.trained_size:
            return NO_ITEMS
        terms = _terms_of_history(query)
        items = None if terms is None else shortlist(query, terms, count)
        if items is None or terms is None:
            return best_new_items(query, count, terms)
        scores = space.match.against_some_new(query.embedding.vector[0], terms, items)
        return Scored(items, scores).best(count, space.ties)

    def additions(self, query: Query, chosen: Rows, room: int) -> Scored:
        are_all_trained = query.space.size == query.space.trained_size
        return NO_ITEMS if are_all_trained else super().additions(query, chosen, room)


def best_new_items(query: Query, count: int, terms: Floats | None = None) -> Scored:
    """Of them all, by their match; with `terms`, also by how many of those each has."""
    space = query.space
    if space.size == space.trained_size:
        return NO_ITEMS
    places = query.eligible[space.trained_size :].nonzero()[0]
    items: Rows = places + space.trained_size
    if len(items) > count + _SPARE:
        estimates = space.match.against_new(query.embedding.vector[0], terms)
        leading = Scored(items, estimates[places]).best(count + _SPARE, space.ties)
        if terms is not None:
            return leading[:count]
        items = leading.items
    return Scored(items, query.embedding.matches_of(items)).best(count, space.ties)


def _terms_of_history(query: Query) -> Floats | None:
    """The sum of the texts of the user's latest items."""
    texts = query.space.texts
    if texts is None or not texts.width:
        return None
    entries = texts.entries(query.user.recent.items)
    return np.bincount(entries.indices, entries.data, texts.width).astype(np.float32)
