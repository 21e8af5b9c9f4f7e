"""The input of the live counters: events in a fixed order, as columns of numbers."""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from nearkin.arrays import Floats, Mask, Rows


@dataclass(frozen=True, eq=False)
class EventStream:
    """Positive events (likes), in the order in which the counters apply them."""

    user_keys: Rows  # int64: each user's hash, from `keys_of_users`
    user_rows: Rows  # int64: each user's trained row, or -1
    items: Rows  # int64
    times: Floats  # float64 seconds
    are_sales: Mask  # whether each has the goal's type, such as a purchase; the charts count these
    contexts: Rows  # (events, columns) of int64; 0 where the value is unknown

    @classmethod
    def of_items(cls, items: Rows, times: Floats) -> Self:
        """A stream without users, sales or contexts, for code that only counts items."""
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
    """A hash of each user id. Unlike `hash`, it is the same in every process."""
    return np.fromiter(map(zlib.crc32, map(str.encode, users)), np.int64)
