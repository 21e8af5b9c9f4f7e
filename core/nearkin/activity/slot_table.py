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
    marks: Rows  # at USED, how many records are in use; at FROZEN, how many a snapshot holds

    def with_room(self, count: int) -> "Draft":
        """A draft with room for `count` more records. Growing drops records that no slot uses."""
        if self.marks[USED] + count <= len(self.records):
            return self
        taken_slots = np.flatnonzero(self.slots["record"])
        kept = self.slots["record"][taken_slots]
        used = 1 + len(kept)  # record 0 stays blank
        headroom = len(self.slots) // 2  # so that the next writes need not grow it again
        records = np.zeros(used + count + headroom, self.records.dtype)
        # With mode="clip", NumPy writes straight to `out`, and not through a buffer.
        np.take(_bytes(self.records), kept, axis=0, out=_bytes(records)[1:used], mode="clip")
        self.slots["record"][taken_slots] = np.arange(1, used)
        return Draft(self.slots, records, _marks(used=used, frozen=1))

    def most_copies(self, touched: int) -> int:
        """An upper bound on the records copied on write, if `touched` records are changed."""
        return min(touched, len(self.slots), int(self.marks[FROZEN]))

    def finished(self) -> "SlotTable":
        """The snapshot of this draft, which must not be written to afterwards."""
        table = SlotTable(self.slots, self.records[: self.marks[USED]])
        table.spare.append(self.records)
        return table


@dataclass(frozen=True, eq=False)
class SlotTable:
    """An immutable snapshot. A write copies only the slots, and appends the records it changes."""

    slots: NDArray[Any]
    records: NDArray[Any]  # record 0 is all zeros, and marks an empty slot
    # The longer array of which `records` is the start. The first draft pops it and appends to it.
    # A second draft of the same snapshot finds the list empty, and so copies the records.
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
        return Draft(slots, records, _marks(used=len(self.records), frozen=len(self.records)))

    def compacted(self) -> "SlotTable":
        """A copy without the records that only earlier snapshots need."""
        full = Draft(self.slots.copy(), self.records, _marks(used=len(self.records), frozen=0))
        draft = full.with_room(1)  # to grow, it drops the unused records
        return SlotTable(draft.slots, draft.records[: draft.marks[USED]].copy())


def _marks(*, used: int, frozen: int) -> Rows:
    return np.array([used, frozen])


def _bytes(records: NDArray[Any]) -> NDArray[np.uint8]:
    """A (records, bytes) view. NumPy copies bytes far faster than structured records."""
    return records.view(np.uint8).reshape(len(records), -1)
