"""What a ranker learns from."""

from abc import abstractmethod
from typing import ClassVar, Self

from nearkin.arrays import Floats
from nearkin.scoring.part import Part, Sizes
from nearkin.scoring.people import People
from nearkin.scoring.pool import Pool, Votes


class Clue(Part):
    """Some numbers for a history and each of its candidates."""

    relative: ClassVar[bool] = True  # whether a ranker sets them against the best candidate's
    knows_new_items: ClassVar[bool] = False

    @abstractmethod
    def features(self, pool: Pool) -> Floats:
        """(people, any, items)"""

    def nominate(self, people: People) -> Votes | None:
        """The trained items that it would have among the candidates."""
        return None

    def checked(self, sizes: Sizes) -> Self:
        return self
