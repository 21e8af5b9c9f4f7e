"""Retrieves the trained items whose vectors best match the user's, from the vector index.

It supplies candidates to a ranker. "Votes" are scores on a scale that all retrievers share, and the
items with the highest sum of them are chosen.
"""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.query.query import Query
from nearkin.query.scored import Scored, best_eligible
from nearkin.retrievers.retriever import Retriever
from nearkin.trained.vector_index import VectorIndex

_COUNT = 100  # items that it offers to the ranker
# A reciprocal rank with a floor: 1.2 votes for the best item, 0.7 for the eleventh, and about 0.3
# for the last.
_VOTES_BY_RANK = 0.2 + 1 / (1 + np.arange(_COUNT, dtype=np.float32) / 10)


@dataclass(frozen=True)
class VectorRetriever(Retriever):
    name = "vector"
    count = _COUNT
    index: VectorIndex

    def retrieve(self, query: Query, count: int) -> Scored:
        items = nearest_items(self.index, query, count)
        return Scored(items, query.embedding.matches_of(items)).best(count, query.space.ties)

    def retrieve_with_votes(self, query: Query) -> Scored:
        """Votes go by rank, since a method's scores may have any scale and sign."""
        items = self.retrieve(query, self.count).items
        return Scored(items, _VOTES_BY_RANK[: len(items)])

    def reasons(self, query: Query, causes: Rows, items: Rows) -> Floats:
        shares = method_reasons(query, causes, items)
        return np.asarray(shares / (np.maximum(shares, 0).sum(axis=0) + 1e-20))


def nearest_items(index: VectorIndex, query: Query, count: int) -> Rows:
    """Eligible trained items, among which are the `count` that match the user best."""
    embedding = query.embedding
    eligible = query.eligible[: query.space.trained_size]
    if embedding.matches is not None:
        return best_eligible(embedding.matches, eligible, index.depth(count))
    return index.search(query.space.match, embedding.vector, eligible, count)


def method_reasons(query: Query, causes: Rows, items: Rows) -> Floats:
    """(causes, items): what the loss of each cause would cost each item's score."""
    person = query.embedding.person
    rows = query.space.trained_rows(causes)
    read_items = person.histories.summed.items  # ascending
    events = read_items.searchsorted(rows)
    are_read = events < read_items.searchsorted(rows, "right")
    shares = np.zeros((len(causes), len(items)), np.float32)
    if are_read.any():
        shares[are_read] = query.space.score.shares(person, events[are_read], items)
    return shares
