"""Joins what several retrievers found into one set of candidates for the ranker, by score fusion.

Each retriever rescales its scores to "votes", which can be summed over retrievers. A "reserved"
retriever, such as that of new or of boosted items, does not vote: it has places of its own.
"""

from collections.abc import Sequence

import numpy as np

from nearkin.arrays import Rows
from nearkin.query.query import Query
from nearkin.query.scored import Scored
from nearkin.retrievers.retriever import Retriever

CANDIDATES = 200  # how many candidates the retrievers' votes choose
_REFERENCES = 24  # how many items from outside a filter `scale_references` gives


def merged_candidates(retrievers: Sequence[Retriever], queries: Sequence[Query]) -> list[Rows]:
    """Each query's candidates: the most voted items, then those of reserved retrievers."""
    voting = [retriever for retriever in retrievers if not retriever.reserved]
    reserved = [retriever for retriever in retrievers if retriever.reserved]
    chosen = _most_voted(voting, queries)
    for retriever in reserved:
        for place, query in enumerate(queries):
            room = max(CANDIDATES - len(chosen[place]), 0)
            found = retriever.additions(query, chosen[place], room)
            if len(found):
                chosen[place] = np.concatenate([chosen[place], found])
    return chosen


def scale_references(retrievers: Sequence[Retriever], query: Query) -> Rows:
    """A few of the best items that the request's filters exclude, to scale the features by.

    A ranker learns from unfiltered lists, and reads some features as shares of the best
    candidate's. With these items among the candidates, the best item of a narrow filter does not
    look like the best of the whole catalogue.
    """
    scaling = [retriever for retriever in retrievers if retriever.sets_scale]
    [items] = _most_voted(scaling, [query.outside_filters()], _REFERENCES)
    return items


def _most_voted(
    retrievers: Sequence[Retriever], queries: Sequence[Query], count: int = CANDIDATES
) -> list[Rows]:
    """For each query, the `count` items with the highest sum of the retrievers' votes."""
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
