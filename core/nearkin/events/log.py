"""One model's events, item changes and deleted users."""

import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from nearkin.data.updates import (
    EVENTS,
    ITEMS,
    NOTHING,
    START,
    Event,
    EventBlock,
    ItemChange,
    Updates,
    Watermark,
)
from nearkin.events import checks, statements, tables
from nearkin.events.database import Database

_IDS_PER_QUERY = 5000
_LAST_ENTRY = 2**63 - 1
_ROWS_AT_ONCE = 8192
_PAUSE = 0.1  # seconds; a writer that waits for SQLite's lock looks this often
_TICK = 1e-6  # seconds between the events of one call that have no time, to keep their order


class Owner:
    """Knows which log a model has, and how far that had come. This one takes any log."""

    def check(self, read_head: Callable[[], Watermark]) -> tuple[Watermark, Watermark]:
        """The log's end, and the furthest that it is known to have been. Refuses another log."""
        return read_head(), START

    def note(self, head: Watermark) -> None:
        """The log has come this far. No transaction is open."""


@dataclass(frozen=True)
class EventLog:
    """A write is durable when it returns, and is stored whole or not at all."""

    database: Database
    model: str
    owner: Owner = field(default_factory=Owner)

    def record(self, events: Sequence[Event]) -> int:
        """Store the events whose ids are new, and return how many those were."""
        checks.check_events(events)
        with self._writing(len(events)) as (connection, entries):
            fresh = list(self._without_repeats(connection, events))
            rows = [
                {
                    "model": self.model,
                    "entry": entry,
                    "user_id": event.user,
                    "item_id": event.item,
                    "weight": event.weight,
                    "type": event.type or None,
                    "time": when,
                    "event_id": event.id or None,
                    "effect": int(event.effect) or None,
                    "value": event.value,
                    "request_id": event.request_id or None,
                }
                for entry, event, when in zip(entries, fresh, _times(fresh), strict=False)
            ]
            if rows:
                connection.execute(statements.ADD_EVENTS, rows)
        return len(rows)

    def upsert(self, changes: Sequence[ItemChange]) -> None:
        checks.check_changes(changes)
        with self._writing(len(changes)) as (connection, entries):
            rows: dict[str, dict[str, Any]] = {}
            for some in self._in_parts([change.item for change in changes]):
                found = connection.execute(statements.FIND_ITEMS, some)
                rows |= {row.item_id: row._asdict() for row in found}
                connection.execute(statements.DROP_ITEMS, some)
            for entry, change in zip(entries, changes, strict=True):
                row = rows.setdefault(change.item, {"attributes": {}, "hidden": False})
                row |= {"model": self.model, "entry": entry, "item_id": change.item}
                row["attributes"] |= change.attributes
                if change.hidden is not None:
                    row["hidden"] = change.hidden
            if rows:
                connection.execute(statements.ADD_ITEMS, list(rows.values()))

    def delete_user(self, user: str) -> int:
        """Erase a user's events and lists, and count the events. The id is kept, as deleted."""
        checks.check_id("user", user)
        events = tables.events
        with self._writing(1) as (connection, [entry]):
            deletion = {"model": self.model, "entry": entry, "user_id": user}
            connection.execute(tables.deletions.insert(), deletion)
            theirs = events.delete().where(events.c.model == self.model, events.c.user_id == user)
            erased = connection.execute(theirs).rowcount
            lists = tables.shown.c.model == self.model, tables.shown.c.user_id == user
            connection.execute(tables.shown.delete().where(*lists))
        self.database.scrub()
        return erased

    def deleted_among(self, users: Iterable[str], after: Watermark = START) -> dict[str, float]:
        """Which of these users were deleted after a watermark, and when, in seconds since 1970.

        The time is that of the first such deletion. `users` is read only if there are any.
        """
        with self._reading() as (connection, head):
            if connection is None:
                return {}
            deleted = self._deletions(connection, after.place_in(head.log), head.entry)
        if not deleted:
            return {}
        now = time.time()  # this format keeps no time
        return {user: now for user in users if user in deleted}

    def drop_events(
        self, before: float, until: Watermark, types: Sequence[str] = ()
    ) -> tuple[int, int]:
        """Erase the likes dated before a time, up to a place. How many went, and how many stay.

        Events of these `types` are no likes.
        """
        stored, dropped = tables.events.c, 0
        is_like = stored.effect.is_(None) & sa.func.coalesce(stored.type, "").not_in(types)
        old = stored.model == self.model, stored.time < before, is_like
        with self._reading() as (connection, head):
            if connection is None:
                return 0, 0
            after, last = 0, until.place_in(head.log)
            later = sa.select(sa.func.count()).where(*old, stored.entry > last)
            spared = connection.execute(later).scalar_one()
        while after < last:  # a little at a time, so that writers get their turn
            with self.database.transaction() as connection:
                those = *old, stored.entry > after
                some = sa.select(stored.entry).where(*those, stored.entry <= last)
                some = some.order_by(stored.entry).offset(_ROWS_AT_ONCE).limit(1)
                after = connection.scalar(some) or last
                erase = tables.events.delete().where(*those, stored.entry <= after)
                dropped += connection.execute(erase).rowcount
            time.sleep(_PAUSE * (after < last))
        self.database.scrub()
        return dropped, spared

    def require(self) -> None:
        """Refuse a log that is not the model's."""
        with self._reading():
            pass

    def identity(self) -> str:
        """Which tells this log from any other. A log that is empty gets one now."""
        with self._writing(0) as (connection, _):
            return self._head(connection).log

    def after_training(self, mark: Watermark, read: Updates = NOTHING) -> Updates:
        """What a version trained up to `mark` lacks. What was `read` before is not read again."""
        if read.until.log:
            later = self.since(read.until)
            if read.until.leads_to(later.until) and (read := read.plus(later)).covers(mark):
                place = mark.place_in(read.until.log)
                return read if read.after == place else read.since(place)
        return self.since(mark, every_item=True)

    @contextmanager
    def holding_deletions(self, after: int) -> Iterator[tuple[sa.Connection, dict[str, int]]]:
        """A transaction that no deletion overlaps, and the entries of those after a place."""
        with self._writing(0) as (connection, _):
            yield connection, self._deletions(connection, after, _LAST_ENTRY)

    def since(
        self, mark: Watermark = START, *, every_item: bool = False, ids: bool = False
    ) -> Updates:
        """What came after a watermark; everything, if that is a place in another log.

        A version holds the events and deletions up to its watermark, but no item changes, so
        whoever loads one asks for `every_item`. Only training needs the events' `ids`.
        """
        with self._reading() as (connection, head):
            if connection is None:
                return NOTHING
            if head == mark and not every_item:
                return Updates(head.entry, head)
            after = mark.place_in(head.log)
            events = tuple(self._blocks(connection, after, head.entry, ids))
            # With no upper bound: a change that commits meanwhile renumbers its item's only row.
            wanted = self._between(0 if every_item else after, _LAST_ENTRY)
            changes = connection.execute(statements.CHANGES, wanted).all()
            items = pa.Table.from_batches([_batch(changes, ITEMS)])
            deleted = self._deletions(connection, after, head.entry)
            return Updates(after, head, events, items, deleted)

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
        """With the log's end. There is no connection if nothing was ever written."""
        if not self._exists():
            yield None, START
            return
        with self.database.transaction() as connection:
            head, _ = self.owner.check(lambda: self._head(connection))
            yield connection, head
        self.owner.note(head)

    @contextmanager
    def _writing(self, count: int) -> Iterator[tuple[sa.Connection, range]]:
        """With so many new entries. The head stays locked, so entries commit in their order."""
        self._exists()  # no empty file is to take a lost one's place
        with self.database.transaction() as connection:
            self._lock_head(connection)
            head, furthest = self.owner.check(lambda: self._head(connection))
            last = count + (furthest.next_era if head.entry < furthest.entry else head.entry)
            connection.execute(statements.MOVE_HEAD, {"name": self.model, "last": last})
            yield connection, range(last - count + 1, last + 1)
        self.owner.note(Watermark(head.log, last))

    def _lock_head(self, connection: sa.Connection) -> None:
        if not connection.execute(statements.LOCK_HEAD, {"name": self.model}).rowcount:
            first = self.database.insert(tables.heads).on_conflict_do_nothing()
            connection.execute(first, {"model": self.model, "log": uuid.uuid4().hex, "entry": 0})
            connection.execute(statements.LOCK_HEAD, {"name": self.model})

    def _exists(self) -> bool:
        """Its absence is refused if the model has had a log."""
        if not (exists := self.database.exists):
            self.owner.check(lambda: START)
        return exists

    def _head(self, connection: sa.Connection) -> Watermark:
        row = connection.execute(statements.HEAD, {"name": self.model}).first()
        return START if row is None else Watermark(*row)

    def _without_repeats(
        self, connection: sa.Connection, events: Sequence[Event]
    ) -> Iterator[Event]:
        taken: set[str] = set()
        for some in self._in_parts([event.id for event in events if event.id]):
            taken.update(connection.scalars(statements.TAKEN_IDS, some))
        for event in events:
            if event.id not in taken:
                yield event
            if event.id:
                taken.add(event.id)

    def _blocks(
        self, connection: sa.Connection, after: int, until: int, ids: bool
    ) -> Iterator[EventBlock]:
        wanted = statements.EVENTS_WITH_IDS if ids else statements.EVENTS
        schema = EVENTS.append(pa.field("id", pa.string())) if ids else EVENTS
        while after < until:
            with connection.execute(wanted, self._between(after, until)) as result:
                parts = [_batch(rows, schema) for rows in result.partitions(_ROWS_AT_ONCE)]
            if not parts:
                return
            yield (block := EventBlock.of(pa.concat_batches(parts)))
            after = block.last

    def _deletions(self, connection: sa.Connection, after: int, until: int) -> dict[str, int]:
        found = connection.execute(statements.DELETIONS, self._between(after, until))
        return {row.user_id: row.entry for row in found}

    def _between(self, after: int, until: int) -> dict[str, Any]:
        return {"name": self.model, "after": after, "until": until}

    def _in_parts(self, ids: list[str]) -> Iterator[dict[str, Any]]:
        for start in range(0, len(ids), _IDS_PER_QUERY):
            yield {"name": self.model, "ids": ids[start : start + _IDS_PER_QUERY]}


def _times(events: Sequence[Event]) -> list[float]:
    """None is later than now. Those dated later keep their order, and their steps."""
    now = time.time()
    ahead = sorted({event.time for event in events if event.time and event.time > now})
    moved = {later: now + _TICK * place for place, later in enumerate(ahead)}
    return [
        now + _TICK * place if event.time is None else moved.get(event.time, event.time)
        for place, event in enumerate(events)
    ]


def _batch(rows: Sequence[Any], schema: pa.Schema) -> pa.RecordBatch:
    return pa.record_batch(list(zip(*rows, strict=True)) or [()] * len(schema), schema=schema)
