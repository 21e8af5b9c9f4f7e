"""The processes that share one fit."""

from enum import Enum
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")
N = TypeVar("N", bound=np.number)


class Spread(Enum):
    """How a method's fit is shared among ranks."""

    USERS = "users"  # each gets a graph of its own users and all items, and returns their queries
    COPIES = "copies"  # each gets the whole graph, and all return the same embedding


class Ranks:
    """This process is number `rank` of `size`. All must make the same calls, in the same order."""

    rank: int = 0
    size: int = 1

    def sum(self, array: NDArray[N]) -> NDArray[N]:
        """The sum of every rank's array. It may overwrite this one."""
        return array

    def gather(self, value: T) -> list[T]:
        """Every rank's value, in their order."""
        return [value]

    def agreed(self, value: T) -> T:
        """Rank 0's value, for a result that may round differently on another machine."""
        return value


ALONE = Ranks()
