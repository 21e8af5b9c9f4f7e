"""Collective operations among the processes (ranks) that share one training job.

Distributed training shards the users over the ranks. Code that needs a figure of all users, such as
an item's count, asks its `Ranks` for the sum. `Ranks` itself implements the case of a single
process, so the same code runs with and without a cluster.
"""

from collections.abc import Sequence
from enum import Enum
from typing import Any, SupportsInt, TypeVar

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
    cores: int | None = None  # this rank's share of the cores, if ranks share a machine

    def sum(self, array: NDArray[N]) -> NDArray[N]:
        """The sum of every rank's array. It may overwrite this one."""
        return array

    def exchange(self, values: Sequence[T]) -> list[T]:
        """All-to-all: send `values[n]` to rank n, and return what each rank sent to this one."""
        return list(values)

    def gather(self, value: T) -> list[T]:
        """Every rank's value, in their order."""
        return self.exchange([value] * self.size)

    def collect(self, value: T) -> list[T]:
        """Every rank's value on rank 0, and an empty list on the other ranks."""
        values: list[Any] = [value, *[None] * (self.size - 1)]
        received: list[T] = self.exchange(values)
        return [] if self.rank else received

    def agreed(self, value: T) -> T:
        """Rank 0's value, for a result that may round differently on another machine."""
        values: list[Any] = [None if self.rank else value] * self.size
        first: T = self.exchange(values)[0]
        return first

    def joined(self, array: NDArray[Any]) -> NDArray[Any]:
        """Every rank's rows, one after another."""
        return array if self.size == 1 else np.concatenate(self.gather(array))

    def total(self, count: SupportsInt) -> int:
        return sum(self.gather(int(count)))

    def min(self, values: Any) -> Any:
        return np.min(self.gather(values), axis=0)

    def max(self, values: Any) -> Any:
        return np.max(self.gather(values), axis=0)

    def part(self, count: float) -> int:
        """One rank's share of `count` things, rounded up."""
        return -(-int(count) // self.size)


ALONE = Ranks()
