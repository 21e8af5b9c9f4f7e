"""The storage of the live counters: a copy-on-write hash table with a fixed number of slots.

A write makes a new snapshot, and leaves earlier snapshots valid for their readers.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Rows
from nearkin.kernels.activity import FROZEN, SLOT, USED


class Draft(NamedTuple):
    """The writable form of a `SlotTable`, which a kernel changes in place."""

    slots: NDArray[Any]
    records: NDArray[Any]  # the records in use, then zeros
    marks: Rows

    def with_room(self, count: int) -> "Draft":
        """A draft with room for `count` more records. Growing drops records that no slot uses."""
        if self.marks[USED] + count <= len(self.records):
            return self
        taken = np.flatnonzero(self.slots["record"])
        used = 1 + len(taken)
        records = np.zeros(used + count + len(self.slots) // 2, self.records.dtype)
        kept = self.slots["record"][taken]
        np.take(_bytes(self.records), kept, axis=0, out=_bytes(records)[1:used], mode="clip")
        self.slots["record"][taken] = np.arange(1, used)
        return Draft(self.slots, records, np.array([used, 1]))

    def most_copies(self, touched: int) -> int:
        """An upper bound on the records copied on write, if `touched` records are changed."""
        return min(touched, len(self.slots), int(self.marks[FROZEN]))

    def finished(self) -> "SlotTable":
        table = SlotTable(self.slots, self.records[: self.marks[USED]])
        table.spare.append(self.records)
        return table


@dataclass(frozen=True, eq=False)
class SlotTable:
    """An immutable snapshot. A write copies only the slots, and appends the records it changes."""

    slots: NDArray[Any]
    records: NDArray[Any]  # record 0 is all zeros, and marks an empty slot
    # The array of which `records` is the start. The first writer takes it, and appends to it.
    spare: list[NDArray[Any]] = field(init=False, default_factory=list)

    @classmethod
    def empty(cls, size: int, record: np.dtype[Any]) -> Self:
        return cls(np.zeros(size, SLOT), np.zeros(1, record))

    def draft(self) -> Draft:
        try:
            records = self.spare.pop()
        except IndexError:
            records = self.records
        slots = _bytes(self.slots).ravel().copy().view(SLOT)
        return Draft(slots, records, np.array([len(self.records), len(self.records)]))

    def compacted(self) -> "SlotTable":
        """A copy without the records that only earlier snapshots need."""
        draft = Draft(self.slots.copy(), self.records, np.array([len(self.records), 0]))
        draft = draft.with_room(1)
        return SlotTable(draft.slots, draft.records[: draft.marks[USED]].copy())


def _bytes(records: NDArray[Any]) -> NDArray[np.uint8]:
    """A (records, bytes) view. NumPy copies bytes far faster than structured records."""
    return records.view(np.uint8).reshape(len(records), -1)
