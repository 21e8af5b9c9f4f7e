"""The candidates that the retrievers found for one request, which the ranker is to score.

Each feature computes its values from a `CandidateSet`, which caches what several features need. A
"key" is an item's vector, and the "method" is the trained embedding method, such as ALS.
"""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats, Mask, Rows
from nearkin.cached import cached
from nearkin.query.query import Query
from nearkin.query.scored import Scored


@dataclass(frozen=True, eq=False)
class CandidateSet:
    query: Query
    items: Rows  # distinct

    def __len__(self) -> int:
        return len(self.items)

    def in_order_of(self, scores: Floats) -> Scored:
        """The eligible candidates, best first.

        Under a filter the set also holds a few ineligible items, which only scale the features.
        """
        ranked = Scored(self.items, scores)
        if self.query.unfiltered is not None:
            ranked = ranked[self.query.eligible[self.items]]
        return ranked.in_order(self.query.space.ties)

    @cached
    def columns(self) -> Rows:
        """For every item row, the item's index among the candidates, or -1."""
        columns = np.empty(self.query.space.size, np.int16)
        columns.fill(-1)
        columns[self.items] = np.arange(len(self.items), dtype=np.int16)
        return columns

    @cached
    def are_new(self) -> Mask:
        """Which candidates training never saw."""
        return self.items >= self.query.space.trained_size

    @cached
    def new_places(self) -> Rows:
        return self.are_new.nonzero()[0]

    @cached
    def with_history(self) -> Rows:
        """The user's recent items, and then the candidates."""
        return np.concatenate([self.query.user.recent.items, self.items])

    @cached
    def vectors(self) -> tuple[Floats, Floats | None]:
        """The keys and the biases of `with_history`."""
        return self.query.space.match.vectors(self.with_history)

    @cached
    def method_scores(self) -> Floats:
        """Each candidate's score by the method alone, before the ranker."""
        embedding = self.query.embedding
        keys, bias = self.vectors
        own = slice(len(keys) - len(self.items), None)
        own_bias = None if bias is None else bias[own]
        matches = embedding.space.match.of_vectors(embedding.vector[0], keys[own], own_bias)
        return embedding.lifted(matches, self.items)
