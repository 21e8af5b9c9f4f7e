"""A boost can lift any item into a list, so each group of boosted items gets its own search."""

from collections.abc import Sequence
from dataclasses import dataclass

from nearkin.arrays import Floats, Mask, Rows
from nearkin.query.query import Query
from nearkin.query.scored import Scored
from nearkin.retrievers.retriever import Retriever


@dataclass(frozen=True)
class BoostedRetriever(Retriever):
    """Items with one factor keep their order, so the best of each such group are enough."""

    name = "boosted"
    count = 50
    reserved = True
    inner: Retriever
    groups: Sequence[Mask]
    explains: bool = True  # False beside other retrievers that give the same reasons

    def retrieve(self, query: Query, count: int) -> Scored:
        """So many of each group, since which of them are best is for the rule to say."""
        found = (self.inner.retrieve(query.within(group), count) for group in self.groups)
        return Scored.joined(found).in_order(query.space.ties)

    def reasons(self, query: Query, causes: Rows, items: Rows) -> Floats | None:
        return self.inner.reasons(query, causes, items) if self.explains else None
