"""The in-memory tail of the event log: the events, upserts, deletions and merges since a point.

Serving lays these `Updates` over a trained version, and the next training adds them to its data.
An upsert sets attributes of an item or a user. An entry is a write's sequence number in the log.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Mask, Rows
from nearkin.data.deletions import Deletions, keyed_hash
from nearkin.data.effects import Effect
from nearkin.data.ids import hashes
from nearkin.data.merges import Merges
from nearkin.data.sorting import spans

Value: TypeAlias = str | float | tuple[str, ...] | tuple[float, ...] | None

# Events in a full `EventBlock`; large blocks are not joined, so that a write stays cheap.
BLOCK = 1 << 17
ERA = 10**12  # entries; a restored log goes on in the next era, so no entry number is reused
_ENCODED_TEXT = pa.dictionary(pa.int32(), pa.string())
EVENTS = pa.schema(
    {
        "entry": pa.int64(),
        "user": _ENCODED_TEXT,
        "item": _ENCODED_TEXT,
        "type": _ENCODED_TEXT,
        "weight": pa.float64(),
        "time": pa.float64(),
        "effect": pa.int8(),
        "context": _ENCODED_TEXT,  # a JSON object of texts, or null
        "by_token": pa.bool_(),
    }
)
_HISTORY_COLUMNS = ["item", "type", "weight", "time", "effect"]
# One row holds all of an item's changes so far. Users' rows have the user's id under `item`.
ITEMS = pa.schema(
    {
        "entry": pa.int64(),
        "item": pa.string(),
        "hidden": pa.bool_(),
        "attributes": pa.string(),  # a JSON object
        "times": pa.string(),  # JSON: when each attribute was set; older logs lack this
    }
)
# `empty_table` would import pandas.
_NO_ITEMS = pa.Table.from_arrays([pa.nulls(0, kind) for kind in ITEMS.types], schema=ITEMS)


@dataclass(frozen=True)
class Event:
    user: str
    item: str
    weight: float = 1.0
    type: str | None = None
    time: float | None = None  # seconds since 1970; None is now
    id: str | None = None  # the event log stores an id once for a user, item and type
    effect: Effect = Effect.LIKE
    value: float | None = None  # this and the next are for experiments, and no model reads them
    request_id: str | None = None
    context: Mapping[str, str] = field(default_factory=dict, hash=False)  # such as the device
    by_token: bool = False  # the user sent it, so it is no evidence that the item exists


@dataclass(frozen=True)
class ItemChange:
    """Adds an item or changes it. Attributes not named stay as they are; None clears one."""

    item: str
    attributes: Mapping[str, Value] = field(default_factory=dict)
    hidden: bool | None = None


@dataclass(frozen=True)
class UserChange:
    """Sets some of a user's attributes. Those not named stay as they are; None clears one."""

    user: str
    attributes: Mapping[str, Value] = field(default_factory=dict)


class Watermark(NamedTuple):
    """A position in an event log. All entries up to it were committed, and none after was read."""

    log: str = ""
    entry: int = 0

    def place_in(self, log: str) -> int:
        """The entry number, or 0 if this watermark belongs to another log."""
        return self.entry if self.log == log else 0

    def leads_to(self, later: "Watermark") -> bool:
        """Whether `later` continues this log, with no restore or replacement in between."""
        has_grown = self.log == later.log and self.entry <= later.entry < self.next_era
        return has_grown or not self.log

    @property
    def next_era(self) -> int:
        return (self.entry // ERA + 1) * ERA


START = Watermark()


def distinct(column: pa.DictionaryArray) -> tuple[list[str], Rows]:
    """The distinct texts that a column uses, and each entry's index among them."""
    indices = np.asarray(column.indices)
    is_used = np.zeros(len(column.dictionary), bool)
    is_used[indices] = True
    used = np.flatnonzero(is_used)
    places = np.empty(len(is_used), np.int64)
    places[used] = np.arange(len(used))
    return column.dictionary.take(used).to_pylist(), places[indices]


def mapped(column: pa.DictionaryArray, number: Callable[[Any], int]) -> Rows:
    """Map each entry to a number, calling `number` once for each distinct text."""
    texts, places = distinct(column)
    return np.fromiter(map(number, texts), np.int64)[places]


def by_user(users: pa.DictionaryArray) -> tuple[Rows, Rows]:
    """The stable order of events by their users' hashes, and the hashes in that order."""
    ids, places = distinct(users)
    user_hashes = hashes(ids)
    ranks = np.empty(len(ids), np.int64)
    ranks[np.argsort(user_hashes)] = np.arange(len(ids))
    # Sorting with the position in the low bits is several times as fast as a stable `argsort`.
    order = np.sort(ranks[places] << 32 | np.arange(len(places))) & 0xFFFFFFFF
    return order, user_hashes[places[order]]


@dataclass(frozen=True, eq=False)
class EventBlock:
    """Events in the order of their users' hashes, so that one user's are found by bisection."""

    table: pa.RecordBatch  # of `EVENTS`
    users: Rows  # the hash of each event's user, sorted
    last: int  # an upper bound on its entry numbers
    # A cache, by hash key, of the keyed hashes of the `user` dictionary. `where` keeps it valid.
    _digests: dict[str, pa.Array] = field(default_factory=dict)

    @classmethod
    def of(cls, table: pa.RecordBatch) -> "EventBlock":
        order, users = by_user(table["user"])
        return cls(table.take(order), users, pc.max(table["entry"]).as_py() or 0)

    def history_columns(self, starts: Rows, ends: Rows) -> pa.RecordBatch:
        """These runs of events, with the columns that a history needs, and with plain texts."""
        table = self.table.select(_HISTORY_COLUMNS)
        if len(starts) == 1:
            table = table.slice(starts.item(), ends.item() - starts.item())
        else:
            table = table.take(spans(starts, ends))
        columns = [
            column.dictionary_decode() if column.type == _ENCODED_TEXT else column
            for column in table.columns
        ]
        return pa.RecordBatch.from_arrays(columns, _HISTORY_COLUMNS)

    def users_in(self, deleted: Deletions) -> list[str]:
        """The ids of the `deleted` users who have, or once had, events in this block."""
        ids = self.table["user"].dictionary
        wanted = pa.array([deletion.digest for deletion in deleted.rows], pa.string())
        found = []
        for key in deleted.keys:
            if key not in self._digests:
                digests = [keyed_hash(key, user) for user in ids.to_pylist()]
                self._digests[key] = pa.array(digests, pa.string())
            found += ids.filter(pc.is_in(self._digests[key], wanted)).to_pylist()
        return found

    def where(self, keep: Mask) -> "EventBlock":
        if keep.all():
            return self
        return replace(self, table=self.table.filter(keep), users=self.users[keep])


@dataclass(frozen=True, eq=False)
class Updates:
    """An immutable stretch of the event log. It holds ids, not rows, so versions can share it."""

    after: int = 0  # it has the events and deletions that follow this entry
    until: Watermark = START
    events: tuple[EventBlock, ...] = ()
    items: pa.Table = field(default_factory=lambda: _NO_ITEMS)
    deleted: Deletions = field(default_factory=Deletions)
    merges: Merges = field(default_factory=Merges)
    users: pa.Table = field(default_factory=lambda: _NO_ITEMS)  # their upserted attributes

    def plus(self, later: "Updates") -> "Updates":
        """Append later updates. A deletion erases the user's earlier events and attributes."""
        if later.until == self.until:
            return self
        blocks = list(self.events)
        users = self.users
        if later.deleted:
            gone = self.hashes_of(later.deleted)
            blocks = [block.where(~np.isin(block.users, gone)) for block in blocks]
            users = users.filter(~later.deleted.among(users["item"].to_pylist()))
        for block in later.events:
            # Join blocks of similar size, as an LSM tree does, so that there are few to search.
            while blocks and len(blocks[-1].users) < min(2 * len(block.users), BLOCK // 2):
                block = EventBlock.of(pa.concat_batches([blocks.pop().table, block.table]))
            blocks.append(block)
        items = _with_later_upserts(self.items, later.items)
        users = _with_later_upserts(users, later.users)
        deleted = self.deleted.plus(later.deleted)
        merges = self.merges.plus(later.merges, later.deleted)
        return Updates(self.after, later.until, tuple(blocks), items, deleted, merges, users)

    @property
    def event_count(self) -> int:
        return sum(len(block.users) for block in self.events)

    def hashes_of(self, deleted: Deletions) -> Rows:
        """The `hashes` of the `deleted` users who have events here."""
        blocks = self.events if deleted else ()
        return hashes({user for block in blocks for user in block.users_in(deleted)})

    def covers(self, mark: Watermark) -> bool:
        """Whether these updates hold everything that a version trained up to `mark` lacks."""
        place = mark.place_in(self.until.log)
        return bool(self.until.log) and self.after <= place <= max(self.after, self.until.entry)

    def since(self, entry: int) -> "Updates":
        """Drop the events and deletions up to `entry`, which a version trained to there holds.

        Upserts and merges stay, since no version holds them.
        """
        recent = (block for block in self.events if block.last > entry)
        blocks = (block.where(np.asarray(block.table["entry"]) > entry) for block in recent)
        return replace(
            self,
            after=entry,
            events=tuple(block for block in blocks if len(block.users)),
            deleted=self.deleted.since(entry),
        )

    def events_of(self, users: Rows) -> tuple[Rows, pa.RecordBatch] | None:
        """For the users with these hashes: each event's index into `users`, and the events."""
        places = []
        tables = []
        for block in self.events:
            starts = block.users.searchsorted(users)
            ends = block.users.searchsorted(users, "right")
            counts = ends - starts
            if np.count_nonzero(counts):
                places.append(np.arange(len(users)).repeat(counts))
                tables.append(block.history_columns(starts, ends))
        return (np.concatenate(places), pa.concat_batches(tables)) if tables else None


def _with_later_upserts(changes: pa.Table, later: pa.Table) -> pa.Table:
    if not len(later):
        return changes
    kept = changes.filter(pc.invert(pc.is_in(changes["item"], later["item"])))
    return pa.concat_tables([kept, later]).combine_chunks()


NOTHING = Updates()
