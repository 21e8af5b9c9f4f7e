"""The trained items whose vectors match the user's, from the FAISS index."""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.query.query import Query
from nearkin.query.scored import Scored
from nearkin.retrievers.retriever import Retriever
from nearkin.trained.vector_index import VectorIndex


@dataclass(frozen=True)
class VectorRetriever(Retriever):
    name = "vector"
    count = 100
    index: VectorIndex

    def retrieve(self, query: Query, count: int) -> Scored:
        items = nearest_items(self.index, query, count)
        return Scored(items, query.embedding.matches_of(items)).best(count, query.space.ties)

    def votes(self, found: Scored) -> Floats:
        """By rank, since a method's scores may have any scale and sign."""
        ranks = np.arange(len(found), dtype=np.float32)
        return 0.2 + 1 / (1 + ranks * (10 / self.count))

    def reasons(self, query: Query, causes: Rows, items: Rows) -> Floats:
        shares = method_reasons(query, causes, items)
        return np.asarray(shares / (np.maximum(shares, 0).sum(axis=0) + 1e-20))


def nearest_items(index: VectorIndex, query: Query, count: int) -> Rows:
    """Eligible trained items, among which are the `count` that match the user best."""
    embedding = query.embedding
    eligible = query.eligible[: query.space.trained_size]
    if embedding.matches is not None:
        return index.among_scanned(embedding.matches, eligible, count)
    return index.search(query.space.match, embedding.vector, eligible, count)


def method_reasons(query: Query, causes: Rows, items: Rows) -> Floats:
    """(causes, items): what the loss of each cause would cost each item's score."""
    person = query.embedding.person
    rows = query.space.trained_rows(causes)
    read = np.isin(rows, person.histories.items)
    shares = np.zeros((len(causes), len(items)), np.float32)
    if read.any():
        events = person.histories.summed.items.searchsorted(rows[read])
        shares[read] = query.space.score.shares(person, events, items)
    return shares
