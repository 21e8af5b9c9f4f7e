"""Retrieves new items: those that training never saw, so that the vector index lacks them.

Their rows follow the trained items', from `space.trained_size` on.
"""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.kernels.selection import leading_items
from nearkin.query.query import Query
from nearkin.query.scored import NO_ITEMS, Scored
from nearkin.retrievers.retriever import Retriever
from nearkin.retrievers.unsold_shortlist import shortlist

# Extra items to score exactly, since the estimates are rounded differently from the served scores.
_SPARE = 16


@dataclass(frozen=True)
class FreshRetriever(Retriever):
    """Ranks new items by their cold-start vector, and by their text's likeness to the history.

    It is `reserved`: its items join a ranker's candidates without competing with other retrievers'.
    """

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
            return _by_estimates(query, count, terms)
        scores = space.match.against_some_new(query.embedding.vector[0], terms, items)
        return Scored(items, scores).best(count, space.ties)

    def additions(self, query: Query, chosen: Rows, room: int) -> Rows:
        first = query.space.trained_size
        new_count = query.space.size - first
        if not new_count:
            return NO_ITEMS.items
        chosen_new = chosen[chosen >= first]
        if len(chosen_new):  # to leave items out copies a mask of the whole catalogue
            query = query.without(chosen_new)
        if new_count > self.count + room:
            return self.retrieve(query, self.count + room).items
        # There is room for all, so none needs a score.
        return first + query.eligible[first:].nonzero()[0]


def best_new_items(query: Query, count: int) -> Scored:
    """The best of all eligible new items, with the scores that a list gives them."""
    space = query.space
    if space.size == space.trained_size:
        return NO_ITEMS
    items: Rows = space.trained_size + query.eligible[space.trained_size :].nonzero()[0]
    if len(items) > count + _SPARE:
        items = _by_estimates(query, count + _SPARE).items
    return Scored(items, query.embedding.matches_of(items)).best(count, space.ties)


def _by_estimates(query: Query, count: int, terms: Floats | None = None) -> Scored:
    """The best of all eligible new items, by one matrix product with the user's vector.

    With `terms`, the text of the user's history, the terms that an item shares with it count too.
    """
    space = query.space
    estimates = np.asarray(space.match.against_new(query.embedding.vector[0], terms), np.float32)
    places = leading_items(estimates, query.eligible[space.trained_size :], count, -np.inf)
    return Scored(space.trained_size + places, estimates[places]).best(count, space.ties)


def _terms_of_history(query: Query) -> Floats | None:
    """The sum of the term vectors of the user's latest items. None if the model has no texts."""
    texts = query.space.texts
    if texts is None or not texts.width:
        return None
    return texts.sum_of(query.user.recent.items)
