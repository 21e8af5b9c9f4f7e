"""The base class of encoders, which compute a query vector from a user's history (fold-in)."""

from abc import ABC, abstractmethod
from typing import ClassVar

from nearkin.arrays import Floats, Rows
from nearkin.data.graph import Graph
from nearkin.data.histories import Histories
from nearkin.scoring.part import Part


class Encoder(Part, ABC):
    """Gives an unknown user a query vector, and updates a known user's with each new event."""

    # False if it needs only `Histories.summed`: each user's distinct items, without their order.
    reads_order: ClassVar[bool] = False

    @property
    @abstractmethod
    def dim(self) -> int:
        """The length of its queries."""

    @abstractmethod
    def __call__(self, histories: Histories) -> Floats:
        """(users, dim): a query for each history."""

    @abstractmethod
    def shares(self, history: Histories, events: Rows) -> Floats:
        """(events, dim): what some items of one history each add to its query, to explain a list.

        `events` are indexes into `history.summed`.
        """

    def of_all(self, graph: Graph) -> Floats:
        """The query of every user of a graph."""
        return self(graph.histories if self.reads_order else graph.pairs)
