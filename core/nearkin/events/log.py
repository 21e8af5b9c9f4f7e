"""The event log of one model: writes and reads its events, upserts, deletions and merges.

An upsert sets attributes of an item or a user, and a merge makes two user ids one person. Every
write takes sequence numbers, called entries, in commit order. So a reader can follow the log from a
`Watermark`, the last entry that it has seen.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa
import sqlalchemy as sa

from nearkin.data.deletions import Deletions
from nearkin.data.merges import MERGES, Merges
from nearkin.data.updates import (
    ITEMS,
    NOTHING,
    START,
    Event,
    ItemChange,
    Updates,
    UserChange,
    Watermark,
)
from nearkin.data.weighting import Weighting
from nearkin.errors import InputError
from nearkin.events import (
    checks,
    erasure,
    merging,
    pruning,
    recording,
    statements,
    tables,
    upserting,
)
from nearkin.events.database import Database
from nearkin.events.packed import read_blocks

_ROWS_AT_ONCE = 8192


class Head(NamedTuple):
    """The last entry of a model's log, the log's identity, and the store that owns it."""

    log: str = ""
    entry: int = 0
    claim: str = ""
    store: str = ""

    @property
    def mark(self) -> Watermark:
        return Watermark(self.log, self.entry)


NO_HEAD = Head()


class Owner:
    """Guards against a swapped or rewound log. This base class accepts any log."""

    def check(self, read_head: Callable[[], Head]) -> tuple[Watermark, Watermark]:
        """The log's end, and the furthest it is known to have reached. Raises for a wrong log."""
        return read_head().mark, START

    def note(self, head: Watermark) -> None:
        """Remember that the log has reached `head`. It is called outside any transaction."""


@dataclass
class _EntryCounter:
    last: int

    def take(self, count: int) -> range:
        self.last += count
        return range(self.last - count + 1, self.last + 1)


@dataclass(frozen=True)
class EventLog:
    """One model's log. Every write is atomic, and is durable when it returns."""

    database: Database
    model: str
    owner: Owner = field(default_factory=Owner)

    def record(self, events: Sequence[Event]) -> int:
        """Store the events that are new, and return how many those were.

        An event is not new if one with its id, user, item and type is stored, or if it happened
        before its user was deleted.
        """
        checks.check_events(events)
        with self._writing(len(events)) as (connection, entries):
            fresh = erasure.without_erased(connection, self.model, events)
            fresh = recording.without_duplicates(connection, self.model, fresh)
            recording.add_events(connection, self.model, fresh, entries)
        return len(fresh)

    def upsert(self, changes: Sequence[ItemChange]) -> None:
        checks.check_changes(changes)
        with self._writing(len(changes)) as (connection, entries):
            upserting.upsert_items(connection, self.model, changes, entries)

    def upsert_users(self, changes: Sequence[UserChange]) -> None:
        checks.check_user_changes(changes)
        with self._writing(len(changes)) as (connection, entries):
            upserting.upsert_users(connection, self.model, changes, entries)

    def delete_user(self, user: str) -> int:
        """Erase all of a user's rows, and count the events. A keyed hash of the id is kept.

        Every id that is merged with theirs is erased too, since a version cannot tell them apart.
        """
        checks.check_any_id("user", user)
        erased = 0
        with self._locked() as (connection, counter):
            ids = merging.ids_of(connection, self.model, user)
            for user_id, entry in zip(ids, counter.take(len(ids)), strict=True):
                deletion = erasure.new_deletion(connection, self.model, user_id, entry)
                erasure.add_deletions(connection, self.model, [deletion])
                erased += erasure.erase_user(connection, self.model, user_id, deletion.key)
        self.database.scrub()
        return erased

    def merge_users(self, source: str, target: str) -> bool:
        """Make `source` another id of `target`, for good. False if they are one user already."""
        checks.check_id("source", source)
        checks.check_id("target", target)
        if source == target:
            raise InputError("source and target are the same. Name the visitor, then the member.")
        with self._writing(3) as (connection, entries):  # one for the merge, two for its upserts
            is_new = merging.add_merge(connection, self.model, entries[0], source, target)
            if is_new:
                upserting.move_upserts(connection, self.model, source, entries[1:])
        return is_new

    def merged_among(self, users: Iterable[str], after: Watermark = START) -> set[str]:
        """Which of these ids were merged into others after a watermark."""
        with self._reading() as (connection, head):
            if connection is None:
                return set()
            merges = self._merges(connection, after.place_in(head.log), head.entry)
        return set(merges.sources()).intersection(users) if merges else set()

    def deletions_since(self, mark: Watermark) -> Deletions:
        with self._reading() as (connection, head):
            if connection is None:
                return Deletions()
            return erasure.read_deletions(connection, self.model, mark.place_in(head.log))

    def deleted_among(self, users: Iterable[str], after: Watermark = START) -> dict[str, float]:
        """Which of these users were deleted after a watermark, and when, in seconds since 1970.

        The time is that of the first such deletion. `users` is read only if there are any.
        """
        deleted = self.deletions_since(after)
        if not deleted:
            return {}
        found = (user for user in users if user in deleted)
        return {user: min(deletion.time for deletion in deleted.of(user)) for user in found}

    def drop_events(self, before: float, until: Watermark, weighting: Weighting) -> tuple[int, int]:
        """Erase the events dated before `before`, up to the watermark `until`.

        Returns how many were erased, and how many old ones stay because they follow the watermark.
        `weighting` tells which types are dislikes and undos, which are kept.
        """
        with self._reading() as (connection, head):
            if connection is None:
                return 0, 0
        last = until.place_in(head.log)
        return pruning.drop_old_events(self.database, self.model, before, last, weighting)

    def require(self) -> None:
        """Refuse a log that is not the model's."""
        with self._reading():
            pass

    def head(self) -> Head:
        """The log's head. An empty log gets its identity now."""
        with self._writing(0) as (connection, entries):
            return self._head(connection)._replace(entry=entries.start - 1)

    def after_training(self, mark: Watermark, read: Updates = NOTHING) -> Updates:
        """The updates that a version trained up to `mark` lacks.

        `read` holds updates from an earlier call, which are reused where they still apply.
        """
        if read.until.log:
            later = self.since(read.until)
            if read.until.leads_to(later.until):
                read = read.plus(later)
                if read.covers(mark):
                    place = mark.place_in(read.until.log)
                    return read if read.after == place else read.since(place)
        return self.since(mark, every_item=True)

    @contextmanager
    def holding_deletions(self, after: int) -> Iterator[tuple[sa.Connection, Deletions]]:
        """A transaction that blocks new deletions, and the deletions after the entry `after`."""
        with self._writing(0) as (connection, _):
            yield connection, erasure.read_deletions(connection, self.model, after)

    def since(
        self, mark: Watermark = START, *, every_item: bool = False, ids: bool = False
    ) -> Updates:
        """What came after a watermark; everything, if that is a place in another log.

        A version holds the events and deletions up to its watermark, but no upserts or
        merges, so whoever loads one asks for `every_item`. Only training needs the events' `ids`.
        """
        with self._reading() as (connection, head):
            if connection is None:
                return NOTHING
            if head == mark and not every_item:
                return Updates(head.entry, head)
            after = mark.place_in(head.log)
            events = tuple(read_blocks(connection, self.model, after, head.entry, ids=ids))
            only_events = Updates(after, head, events)
            if only_events.event_count == head.entry - after and not every_item:
                return only_events  # they fill every entry, so the other tables have nothing new
            # With no upper bound: a change that commits meanwhile renumbers its item's only row.
            wanted = self._between(0 if every_item else after, statements.LAST_ENTRY)
            items = _read_upserts(connection, statements.ITEM_UPSERTS, wanted)
            users = _read_upserts(connection, statements.USER_UPSERTS, wanted)
            deleted = erasure.read_deletions(connection, self.model, after, head.entry)
            merges = self._merges(connection, 0 if every_item else after, head.entry)
            return Updates(after, head, events, items, deleted, merges, users)

    def count_since(self, mark: Watermark) -> tuple[int, Watermark]:
        """How many events came after a watermark, and where the log ends."""
        with self._reading() as (connection, head):
            if connection is None:
                return 0, head
            stored = tables.events.c
            later = stored.model == self.model, stored.entry > mark.place_in(head.log)
            return connection.execute(sa.select(sa.func.count()).where(*later)).scalar_one(), head

    @contextmanager
    def _reading(self) -> Iterator[tuple[sa.Connection | None, Watermark]]:
        """A connection and the log's end. The connection is None if nothing was ever written."""
        if not self._exists():
            yield None, START
            return
        with self.database.reading() as connection:
            head, _ = self.owner.check(lambda: self._head(connection))
            yield connection, head
        self.owner.note(head)

    @contextmanager
    def _writing(self, count: int) -> Iterator[tuple[sa.Connection, range]]:
        """A write transaction, and `count` new entry numbers."""
        with self._locked() as (connection, counter):
            yield connection, counter.take(count)

    @contextmanager
    def _locked(self) -> Iterator[tuple[sa.Connection, _EntryCounter]]:
        """A write transaction that holds the head's lock, so entries commit in their order."""
        self._exists()  # raises if the file is lost, so that no empty one replaces it
        with self.database.transaction() as connection:
            self._lock_head(connection)
            head, furthest = self.owner.check(lambda: self._head(connection))
            was_set_back = head.entry < furthest.entry
            counter = _EntryCounter(furthest.next_era if was_set_back else head.entry)
            yield connection, counter
            connection.execute(statements.MOVE_HEAD, {"name": self.model, "last": counter.last})
        self.owner.note(Watermark(head.log, counter.last))

    def _lock_head(self, connection: sa.Connection) -> None:
        if not connection.execute(statements.LOCK_HEAD, {"name": self.model}).rowcount:
            first = self.database.insert(tables.heads).on_conflict_do_nothing()
            identities = {"log": tables.new_identity(), "claim": tables.new_identity()}
            connection.execute(first, {"model": self.model, "entry": 0, **identities})
            connection.execute(statements.LOCK_HEAD, {"name": self.model})

    def _exists(self) -> bool:
        """Whether the database exists. Raises if it is missing though the model has had a log."""
        exists = self.database.exists
        if not exists:
            self.owner.check(lambda: NO_HEAD)
        return exists

    def _head(self, connection: sa.Connection) -> Head:
        row = connection.execute(statements.HEAD, {"name": self.model}).first()
        if row is None:
            return NO_HEAD
        return Head(row.log, row.entry, row.claim or "", row.store or "")

    def _merges(self, connection: sa.Connection, after: int, until: int) -> Merges:
        with connection.execute(statements.MERGES, self._between(after, until)) as result:
            parts = [_batch(rows, MERGES) for rows in result.partitions(_ROWS_AT_ONCE)]
        return Merges.of(pa.concat_batches(parts)) if parts else Merges()

    def _between(self, after: int, until: int) -> dict[str, Any]:
        """The parameters of a statement that reads the entries after `after`, up to `until`."""
        return {"name": self.model, "after": after, "until": until}


def _read_upserts(
    connection: sa.Connection, upserts: statements.Upserts, wanted: dict[str, Any]
) -> pa.Table:
    rows = connection.execute(upserts.changes, wanted).all()
    return pa.Table.from_batches([_batch(rows, ITEMS)])


def _batch(rows: Sequence[Any], schema: pa.Schema) -> pa.RecordBatch:
    return pa.record_batch(list(zip(*rows, strict=True)) or [()] * len(schema), schema=schema)
