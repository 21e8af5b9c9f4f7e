"""What every rule has."""

from abc import ABC, abstractmethod

from nearkin.query.query import Query
from nearkin.query.scored import Ranking


class Rule(ABC):
    """Reorders a list, or drops items from it.

    It reads the list block by block, and knows neither `k` nor `offset`. So pages fit together.
    """

    @abstractmethod
    def apply(self, query: Query, ranking: Ranking) -> Ranking:
        """The changed list. It takes a further block of `ranking` only when it needs one."""
