"""Joins what several retrievers found into one set of candidates."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nearkin.arrays import Rows
from nearkin.query.query import Query
from nearkin.query.scored import NO_ITEMS, Scored
from nearkin.retrievers.retriever import Retriever

CANDIDATES = 200  # that are chosen by votes
_REFERENCES = 24


def merged_candidates(retrievers: Sequence[Retriever], query: Query) -> Rows:
    """The items with the most votes, the likeliest first, and then those with reserved places."""
    voting = [retriever for retriever in retrievers if not retriever.reserved]
    items = _most_voted(voting, query).items
    room = CANDIDATES - len(items)
    for retriever in retrievers:
        if retriever.reserved:
            found = retriever.additions(query, items, room)
            if len(found):
                items = np.concatenate([items, found.items])
                room = max(room - len(found), 0)
    return items


def scale_references(retrievers: Sequence[Retriever], query: Query) -> Rows:
    """A few of the best items that a filter keeps out of the list.

    A ranker learns from unfiltered lists, and reads some features as shares of the best
    candidate's. Beside these, the best of a narrow filter does not pass for the best of all.
    """
    if query.unfiltered is None:
        return NO_ITEMS.items
    outside = replace(query, eligible=query.unfiltered & ~query.eligible)
    scaling = [retriever for retriever in retrievers if retriever.sets_scale]
    return _most_voted(scaling, outside).items[:_REFERENCES]


def _most_voted(retrievers: Sequence[Retriever], query: Query) -> Scored:
    votes = Scored.joined([retriever.votes(query) for retriever in retrievers])
    return query.tally(votes.items, votes.scores).best(CANDIDATES, query.space.ties)
