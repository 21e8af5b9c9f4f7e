"""User ids that were merged into others, as a visitor's id is when they log in.

Events keep the id that they came with, so readers of the event log ask `Merges` whose they are.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Rows
from nearkin.data.deletions import Deletions
from nearkin.data.ids import hashes
from nearkin.data.sorting import spans
from nearkin.ranks import Ranks

MERGES = pa.schema({"entry": pa.int64(), "source": pa.string(), "target": pa.string()})
_SMALL_BLOCK = 1 << 9  # merges; a smaller block is always joined with the next
_LARGE_BLOCK = 1 << 15  # and a larger one never, so that a write stays cheap
_IDS_AT_ONCE = 1 << 16


class Merge(NamedTuple):
    """The id `source` now belongs to `target`. `entry` is its position in the event log."""

    entry: int
    source: str
    target: str


class _ColumnIndex(NamedTuple):
    """Finds the rows that have some ids in one column, by binary search of their hashes."""

    hashes: Rows  # sorted
    rows: Rows

    @classmethod
    def of(cls, ids: pa.Array) -> "_ColumnIndex":
        unsorted = hashes(_each(ids))
        rows = np.argsort(unsorted)
        return cls(unsorted[rows], rows)

    def find(self, wanted: Rows) -> Rows | None:
        starts = self.hashes.searchsorted(wanted)
        ends = self.hashes.searchsorted(wanted, "right")
        return self.rows[spans(starts, ends)] if (starts < ends).any() else None


@dataclass(frozen=True, eq=False)
class _Block:
    """Consecutive merges, indexed by source and by target."""

    table: pa.RecordBatch  # of `MERGES`, in the order of their entries
    indexes: dict[str, _ColumnIndex]  # by column

    @classmethod
    def of(cls, table: pa.RecordBatch) -> Self:
        return cls(table, {name: _ColumnIndex.of(table[name]) for name in ("source", "target")})


@dataclass(frozen=True, eq=False)
class Merges:
    """All the merges of an event log, kept in Arrow columns since a shop has one for each login.

    An id's owner is the id that it was merged into, at the end of any chain, or else the id itself.
    The value is immutable. It is split into blocks, so that adding merges indexes only the last few
    blocks again.
    """

    blocks: tuple[_Block, ...] = ()
    deleted: Deletions = field(default_factory=Deletions)  # users deleted since a block was read

    @classmethod
    def of(cls, table: pa.RecordBatch) -> Self:
        return cls((_Block.of(table),)) if len(table) else cls()

    def __bool__(self) -> bool:
        return bool(self.blocks)

    def owner(self, user: str) -> str:
        return self.owners([user])[0] if self.blocks else user

    def owners(self, users: Sequence[str]) -> list[str]:
        owners = list(users)
        unresolved = set(owners) if self.blocks else set()
        while unresolved:
            targets = {merge.source: merge.target for merge in self._matching("source", unresolved)}
            owners = list(map(targets.get, owners, owners))
            unresolved = set(targets.values())
        return owners

    def owners_of_column(self, users: pa.Array) -> pa.Array:
        """`owners` for an Arrow column, without holding all its ids as Python strings at once."""
        parts = [pa.array(self.owners(some), users.type) for some in _in_parts(users)]
        return pa.concat_arrays(parts) if parts else users

    def ids_of(self, user: str) -> list[str]:
        """All the ids of one person: their owner, and then the others as they were merged."""
        if not self.blocks:
            return [user]
        owner = self.owner(user)
        return [owner, *self.merged_into([owner]).get(owner, ())]

    def merged_into(self, owners: Iterable[str]) -> dict[str, list[str]]:
        """The other ids of each owner who has some, as they were merged."""
        owner_of = {owner: owner for owner in owners} if self.blocks else {}
        merges: list[Merge] = []
        targets = set(owner_of)
        while targets:
            found = self._matching("target", targets)
            owner_of.update((merge.source, owner_of[merge.target]) for merge in found)
            merges += found
            targets = {merge.source for merge in found}
        sources = defaultdict(list)
        for merge in sorted(merges):
            sources[owner_of[merge.source]].append(merge.source)
        return dict(sources)

    def involving(self, users: Sequence[str]) -> set[str]:
        """Which of these ids take part in a merge, as its source or its target."""
        if not self.blocks:
            return set()
        ids = set(users)
        sources = {merge.source for merge in self._matching("source", ids)}
        return sources | {merge.target for merge in self._matching("target", ids)}

    def plus(self, later: "Merges", deleted: Deletions) -> "Merges":
        """Append later merges and deletions. A deletion ends its user's merges."""
        if not self.blocks:
            return later
        if not later and not deleted:
            return self
        blocks = list(self.blocks)
        for block in later.blocks:
            table = block.table
            while blocks and _should_join(len(blocks[-1].table), len(table)):
                table = pa.concat_batches([blocks.pop().table, table])
            blocks.append(block if table is block.table else _Block.of(table))
        return Merges(tuple(blocks), self.deleted.plus(deleted))

    def between(self, after: int, until: int) -> "Merges":
        """The merges whose entry is greater than `after` and at most `until`."""
        blocks = []
        for block in self.blocks:
            entries = np.asarray(block.table["entry"])
            start, end = entries.searchsorted([after, until], "right")
            if end - start == len(entries):
                blocks.append(block)
            elif start < end:
                blocks.append(_Block.of(block.table[start:end]))
        return Merges(tuple(blocks), self.deleted)

    def sources(self) -> Iterator[str]:
        for block in self.blocks:
            yield from _each(block.table["source"])

    def sources_among(self, ids: pa.Array) -> list[str]:
        """Which of these many ids were merged into others, or were until a deletion."""
        if not self.blocks:
            return []
        sources = pa.concat_arrays([block.table["source"] for block in self.blocks])
        found: list[str] = ids.filter(pc.is_in(ids, sources.cast(ids.type))).to_pylist()
        return found

    def shared(self, ranks: Ranks) -> "Merges":
        """Broadcast the merges of rank 0, the only training process that reads the event log."""
        if ranks.size == 1:
            return self
        tables = ranks.agreed([block.table for block in self.blocks])
        return Merges(tuple(map(_Block.of, tables)), self.deleted.shared(ranks))

    def _matching(self, column: str, ids: set[str]) -> list[Merge]:
        """The merges that have one of these ids in a column, and that no deletion has ended."""
        wanted = hashes(ids)
        found: list[Merge] = []
        for block in self.blocks:
            rows = block.indexes[column].find(wanted)
            if rows is not None:
                columns = pc.take(block.table, rows).columns
                found += map(Merge, *(values.to_pylist() for values in columns))
        if not self.deleted:
            return found
        return [merge for merge in found if self.deleted.last_entry(merge.source) < merge.entry]


def _should_join(earlier: int, later: int) -> bool:
    """Whether two adjacent blocks of these lengths become one, to keep the blocks few."""
    return earlier < min(max(2 * later, _SMALL_BLOCK), _LARGE_BLOCK)


def _in_parts(ids: pa.Array) -> Iterator[list[str]]:
    for start in range(0, len(ids), _IDS_AT_ONCE):
        yield ids[start : start + _IDS_AT_ONCE].to_pylist()


def _each(ids: pa.Array) -> Iterator[str]:
    for part in _in_parts(ids):
        yield from part
