"""What every rule has."""

from abc import ABC, abstractmethod

import numpy as np

from nearkin.arrays import Floats
from nearkin.query.query import Query
from nearkin.query.scored import Ranking


class Rule(ABC):
    """Reorders a list, or drops items from it.

    It reads the list block by block, and knows neither `k` nor `offset`. So pages fit together.
    """

    @abstractmethod
    def apply(self, query: Query, ranking: Ranking) -> Ranking:
        """The changed list. It takes a further block of `ranking` only when it needs one."""


def scaled(scores: Floats, factors: Floats) -> Floats:
    """A factor above 1 raises a score, whatever its sign."""
    return np.where(scores < 0, scores / factors, scores * factors)
