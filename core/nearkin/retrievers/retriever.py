"""The base classes of retrievers, the pipeline's first stage, which find candidate items.

Without a ranker, one retriever makes the whole list. With one, several retrievers each rescale
their scores to "votes", and the items with the highest sum of votes become the ranker's candidates:
see `pipeline/merge.py`.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import ClassVar

from nearkin.arrays import Floats, Rows
from nearkin.kernels.merging import scaled_to
from nearkin.query.query import Query
from nearkin.query.scored import Scored


class Retriever(ABC):
    """Finds items for a query. It never returns an item outside `query.eligible`."""

    name: ClassVar[str]  # under which the report gives its recall
    count: ClassVar[int] = 200  # how many it offers to a ranker
    weight: ClassVar[float] = 1.0  # the votes that its best item gets in the merge
    reserved: ClassVar[bool] = False  # True if its items become candidates without any votes
    # True if its best items have the largest feature values. Under a filter, a few of its items
    # from outside the filter are then scored too, so that the features keep their usual scale.
    sets_scale: ClassVar[bool] = False

    @abstractmethod
    def retrieve(self, query: Query, count: int) -> Scored:
        """The best `count` eligible items, best first."""

    def retrieve_with_votes(self, query: Query) -> Scored:
        """The items that it offers to a ranker, in any order, each with its votes in the merge."""
        return self.as_votes(self.retrieve(query, self.count))

    def additions(self, query: Query, chosen: Rows, room: int) -> Rows:
        """The items that a `reserved` retriever adds to the `chosen` candidates.

        `room` is the number of places that are still unused, which it may fill too.
        """
        return self.retrieve(query.without(chosen), self.count + room).items

    def as_votes(self, found: Scored) -> Scored:
        """Scale the scores so that the best is `weight`. Override it if they may be negative."""
        return Scored(found.items, scaled_to(found.scores, self.weight))

    @property
    def batch_key(self) -> Hashable:
        """A key that equivalent retrievers share, so that their queries can be batched."""
        return id(self)

    def reasons(self, query: Query, causes: Rows, items: Rows) -> Floats | None:
        """(causes, items): how much each of the user's items did to bring each listed one."""
        return None


class Scorer(Retriever):
    """A retriever that has a score for any item, so it can order a list of any length."""

    @abstractmethod
    def scores(self, query: Query, items: Rows) -> Floats:
        """The score of each of these items."""

    def retrieve(self, query: Query, count: int) -> Scored:
        items = query.eligible_items
        return Scored(items, self.scores(query, items)).best(count, query.space.ties)
