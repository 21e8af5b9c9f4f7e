"""Events as the counters take them: in one order, and as numbers."""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from nearkin.arrays import Floats, Mask, Rows


@dataclass(frozen=True, eq=False)
class EventStream:
    """Likes, in the order in which they count."""

    user_keys: Rows  # int64, of `keys_of_users`
    user_rows: Rows  # int64: each user's trained row, or -1
    items: Rows  # int64
    times: Floats  # float64 seconds
    are_sales: Mask  # whether each is of the goal's type, and counts for the charts
    contexts: Rows  # (events, columns) of int64; 0 where the value is unknown

    @classmethod
    def of_items(cls, items: Rows, times: Floats) -> Self:
        """For a reader that only counts items. It tells no users apart."""
        nobody = np.full(len(items), -1)
        no_contexts = np.zeros((len(items), 0), np.int64)
        return cls(nobody, nobody, items, times, np.zeros(len(items), bool), no_contexts)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, events: slice | Rows | Mask) -> Self:
        return type(self)(*(getattr(self, column.name)[events] for column in fields(self)))

    def blocks(self, size: int) -> Iterator[Self]:
        if len(self) <= size:
            yield self
        else:
            yield from (self[start : start + size] for start in range(0, len(self), size))


def keys_of_users(users: Iterable[str]) -> Rows:
    """A number for each, which is the same in every process."""
    return np.fromiter(map(zlib.crc32, map(str.encode, users)), np.int64)
