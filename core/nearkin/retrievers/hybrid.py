"""Hybrid search: BM25 keyword matches, plus the nearest items by a text encoder's vectors.

A keyword score is a whole number, its tier, plus a relevance below 1. The tier is `NAMED` if the
query is the item's id, title or code, and `ALL_WORDS` if the item has every word. Here only the
named items keep their tier.
"""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.kernels.search import ALL_WORDS, NAMED
from nearkin.query.query import Query
from nearkin.query.scored import Scored
from nearkin.retrievers.bm25 import Bm25Retriever
from nearkin.retrievers.retriever import Retriever
from nearkin.scoring.match import Match
from nearkin.text.matching import TOP_RELEVANCE
from nearkin.text.vectors import ItemVectors
from nearkin.trained.vector_index import VectorIndex

_COSINE_SHARE = 0.25  # of the relevance; the rest is BM25's
_ALL_WORDS_GAIN = 0.02  # added to the relevance of an item that has every word, in place of a tier
_LEAST_COSINE = 0.25  # an item that has none of the words is dropped below this
_NEAREST = 100  # how many items are fetched by their vectors, for each block of a list


@dataclass(frozen=True, eq=False)
class HybridRetriever(Retriever):
    """Items that the query names come first. The others rank by a mix of BM25 and cosine."""

    name = "hybrid"
    count = Bm25Retriever.count
    by_words: Bm25Retriever
    index: VectorIndex  # of the stored vectors
    size: int  # the index holds the first `size` items
    vectors: ItemVectors
    vector: Floats  # the query's

    def retrieve(self, query: Query, count: int) -> Scored:
        found = self.by_words.retrieve(query, count)
        near = np.setdiff1d(self._nearest(query), found.items)
        found = Scored.joined([found, self._with_bm25(query, near)])
        cosines = self.vectors.take(found.items) @ self.vector
        relevance = (1 - _COSINE_SHARE) * (found.scores % 1)
        relevance += _COSINE_SHARE * TOP_RELEVANCE * cosines.clip(0, 1)
        relevance[found.scores >= ALL_WORDS] += _ALL_WORDS_GAIN
        scores = relevance + np.float32(NAMED) * (found.scores >= NAMED)
        are_relevant = (found.scores > 0) | (cosines >= _LEAST_COSINE)
        return Scored(found.items, scores)[are_relevant].best(count, query.space.ties)

    def _nearest(self, query: Query) -> Rows:
        """The eligible items nearest to the query, from the index and from the upserted items."""
        upserted_items = self.vectors.upserted_items
        unchanged = query.eligible.copy()
        unchanged[upserted_items] = False
        match = Match(self.vector[None], self.vectors.stored.vectors)
        stored = self.index.search(match, match.queries[:], unchanged[: self.size], _NEAREST)
        if len(stored) > self.index.depth(_NEAREST):
            cosines = self.vectors.take(stored) @ self.vector
            stored = Scored(stored, cosines).best(_NEAREST, query.space.ties).items
        upserted = Scored(upserted_items, self.vectors.upserted @ self.vector)
        upserted = upserted[query.eligible[upserted_items]].best(_NEAREST, query.space.ties)
        return np.concatenate([stored, upserted.items])

    def _with_bm25(self, query: Query, items: Rows) -> Scored:
        """The `items`, which must be sorted, each with its BM25 score, or 0 without a match."""
        wanted = np.zeros(query.space.size, bool)
        wanted[items] = True
        matching = self.by_words.retrieve(query.within(wanted), len(items))
        scores = np.zeros(len(items), np.float32)
        scores[items.searchsorted(matching.items)] = matching.scores
        return Scored(items, scores)
