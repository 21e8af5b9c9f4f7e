"""Joins what several retrievers found into one set of candidates."""

from collections.abc import Sequence

import numpy as np

from nearkin.arrays import Rows
from nearkin.query.query import Query
from nearkin.query.scored import Scored
from nearkin.retrievers.retriever import Retriever

CANDIDATES = 200  # that are chosen by votes
_REFERENCES = 24


def merged_candidates(retrievers: Sequence[Retriever], queries: Sequence[Query]) -> list[Rows]:
    """For each query: the items with the most votes, in order, then those with reserved places."""
    voting = [retriever for retriever in retrievers if not retriever.reserved]
    chosen = _most_voted(voting, queries)
    rooms = [CANDIDATES - len(items) for items in chosen]
    for retriever in retrievers:
        for place, query in enumerate(queries if retriever.reserved else ()):
            found = retriever.additions(query, chosen[place], rooms[place]).items
            if len(found):
                chosen[place] = np.concatenate([chosen[place], found])
                rooms[place] = max(rooms[place] - len(found), 0)
    return chosen


def scale_references(retrievers: Sequence[Retriever], query: Query) -> Rows:
    """A few of the best items that a filter keeps out of the list.

    A ranker learns from unfiltered lists, and reads some features as shares of the best
    candidate's. Beside these, the best of a narrow filter does not pass for the best of all.
    """
    scaling = [retriever for retriever in retrievers if retriever.sets_scale]
    [items] = _most_voted(scaling, [query.outside_filters()], _REFERENCES)
    return items


def _most_voted(
    retrievers: Sequence[Retriever], queries: Sequence[Query], count: int = CANDIDATES
) -> list[Rows]:
    ballots: list[list[Scored]] = [[] for _ in queries]
    for retriever in retrievers:
        for query, ballot in zip(queries, ballots, strict=True):
            ballot.append(retriever.retrieve_with_votes(query))
    chosen = []
    for query, ballot in zip(queries, ballots, strict=True):
        votes = Scored.joined(ballot)
        totals = query.tally(votes.items, votes.scores)
        chosen.append(totals.best(count, query.space.ties).items)
    return chosen
