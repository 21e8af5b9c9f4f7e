"""Retrieves the best items by the method's whole score: the vectors' match plus other terms.

The method is the trained embedding algorithm, such as ALS. This retriever makes the list "for you"
of a model without a ranker, and continues that list after a ranker's candidates. It searches the
index for trained items, and scores the items that came after training apart.
"""

from collections.abc import Hashable
from dataclasses import dataclass

from nearkin.arrays import Floats, Rows
from nearkin.query.query import Query
from nearkin.query.scored import Scored
from nearkin.retrievers.fresh import best_new_items
from nearkin.retrievers.lifted_search import best_with_lifts
from nearkin.retrievers.retriever import Scorer
from nearkin.retrievers.unsold_shortlist import able_to_reach
from nearkin.retrievers.vector import method_reasons, nearest_items
from nearkin.trained.vector_index import VectorIndex


@dataclass(frozen=True)
class MethodRetriever(Scorer):
    """With an exact index, the result is the same as scoring every item would give."""

    name = "method"
    index: VectorIndex

    def scores(self, query: Query, items: Rows) -> Floats:
        return query.embedding.scores_of(items)

    def retrieve(self, query: Query, count: int) -> Scored:
        if self.index.are_few(query.eligible, count):
            return super().retrieve(query, count)
        space = query.space
        trained = best_with_lifts(
            nearest_items(self.index, query, count),
            query.embedding.matches_of,
            query.embedding.lifts,
            query.eligible[: space.trained_size],
            count,
            space.ties,
            is_exact=self.index.exact,
        )
        rivals = able_to_reach(query, trained.scores[-1]) if len(trained) >= count > 0 else None
        if rivals is None:
            new = best_new_items(query, count)
        else:
            new = Scored(rivals, query.embedding.matches_of(rivals))
        return Scored.joined([trained, new]).best(count, space.ties) if len(new) else trained

    @property
    def batch_key(self) -> Hashable:
        return self.name, id(self.index)

    def reasons(self, query: Query, causes: Rows, items: Rows) -> Floats:
        return method_reasons(query, causes, items)
