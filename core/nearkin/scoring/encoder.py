"""The base class of encoders, which compute a query vector from a user's history (fold-in)."""

from abc import ABC, abstractmethod
from typing import ClassVar

from nearkin.arrays import Floats, Rows
from nearkin.data.graph import Graph
from nearkin.data.histories import Histories
from nearkin.scoring.part import Part


class Encoder(Part, ABC):
    """Gives an unknown user a query vector, and updates a known user's with each new event."""

    reads_order: ClassVar[bool] = False  # whether it needs more than the summed view

    @property
    @abstractmethod
    def dim(self) -> int:
        """The length of its queries."""

    @abstractmethod
    def __call__(self, histories: Histories) -> Floats:
        """(people, dim)"""

    @abstractmethod
    def shares(self, history: Histories, events: Rows) -> Floats:
        """What these entries of one history's summed view add to its query: (events, dim)."""

    def of_all(self, graph: Graph) -> Floats:
        """The query of every user of a graph."""
        return self(graph.histories if self.reads_order else graph.pairs)
