"""One model's events, item changes and deleted users."""

import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from nearkin.data.updates import (
    BLOCK,
    EVENTS,
    ITEMS,
    START,
    Event,
    EventBlock,
    ItemChange,
    Updates,
    Watermark,
)
from nearkin.events import checks, tables
from nearkin.events.database import Database

_IDS_PER_QUERY = 5000
_ROWS_AT_ONCE = 8192
_TICK = 1e-6  # seconds between the events of one call that have no time, to keep their order


@dataclass(frozen=True)
class EventLog:
    """A write is durable when it returns, and is stored whole or not at all."""

    database: Database
    model: str

    def record(self, events: Sequence[Event]) -> int:
        """Store the events whose ids are new, and return how many those were."""
        checks.check_events(events)
        now = time.time()
        with self.database.transaction() as connection:
            entries = self._take_entries(connection, len(events))
            fresh = list(self._without_repeats(connection, events))
            rows = [
                {
                    "model": self.model,
                    "entry": entry,
                    "user_id": event.user,
                    "item_id": event.item,
                    "weight": event.weight,
                    "type": event.type or None,
                    "time": now + _TICK * (entry - entries[0])
                    if event.time is None
                    else event.time,
                    "event_id": event.id or None,
                    "effect": int(event.effect) or None,
                }
                for entry, event in zip(entries, fresh, strict=False)
            ]
            if rows:
                connection.execute(tables.events.insert(), rows)
        return len(rows)

    def upsert(self, changes: Sequence[ItemChange]) -> None:
        checks.check_changes(changes)
        table = tables.items
        with self.database.transaction() as connection:
            entries = self._take_entries(connection, len(changes))
            rows: dict[str, dict[str, Any]] = {}
            for some in _in_parts([change.item for change in changes]):
                those = table.c.model == self.model, table.c.item_id.in_(some)
                found = connection.execute(table.select().where(*those))
                rows |= {row.item_id: row._asdict() for row in found}
                connection.execute(table.delete().where(*those))
            for entry, change in zip(entries, changes, strict=True):
                row = rows.setdefault(change.item, {"attributes": {}, "hidden": False})
                row |= {"model": self.model, "entry": entry, "item_id": change.item}
                row["attributes"] |= change.attributes
                if change.hidden is not None:
                    row["hidden"] = change.hidden
            if rows:
                connection.execute(table.insert(), list(rows.values()))

    def delete_user(self, user: str) -> int:
        """Erase a user's events, and return how many there were. The id is kept, as deleted."""
        checks.check_id("user", user)
        events = tables.events
        with self.database.transaction() as connection:
            [entry] = self._take_entries(connection, 1)
            deletion = {"model": self.model, "entry": entry, "user_id": user}
            connection.execute(tables.deletions.insert(), deletion)
            theirs = events.delete().where(events.c.model == self.model, events.c.user_id == user)
            erased = connection.execute(theirs).rowcount
        self.database.scrub()
        return erased

    def since(
        self, mark: Watermark = START, *, every_item: bool = False, ids: bool = False
    ) -> Updates:
        """What came after a watermark; everything, if that is a place in another log.

        A version holds the events and deletions up to its watermark, but no item changes, so
        whoever loads one asks for `every_item`. Only training needs the events' `ids`.
        """
        if not self.database.exists:
            return Updates(mark.entry, mark)
        with self.database.transaction() as connection:
            head = self._head(connection)
            if head == mark and not every_item:
                return Updates(head.entry, head)
            after = mark.place_in(head.log)
            events = tuple(self._blocks(connection, after, head.entry, ids))
            gone, changed = tables.deletions.c, tables.items.c
            deleted = self._between(after, head.entry, gone.user_id)
            # With no upper bound: a change that commits meanwhile renumbers its item's only row.
            columns = changed.item_id, changed.hidden, sa.cast(changed.attributes, sa.Text)
            items = self._between(0 if every_item else after, 2**63 - 1, *columns)
            return Updates(
                after,
                head,
                events,
                pa.Table.from_batches([_batch(connection.execute(items).all(), ITEMS)]),
                {row.user_id: row.entry for row in connection.execute(deleted)},
            )

    def count_since(self, mark: Watermark) -> tuple[int, Watermark]:
        """How many events came after a watermark, and where the log ends."""
        if not self.database.exists:
            return 0, mark
        with self.database.transaction() as connection:
            head, stored = self._head(connection), tables.events.c
            later = stored.model == self.model, stored.entry > mark.place_in(head.log)
            return connection.execute(sa.select(sa.func.count()).where(*later)).scalar_one(), head

    def _take_entries(self, connection: sa.Connection, count: int) -> range:
        """Lock the model's head until the commit, so that entries commit in their order."""
        heads = tables.heads
        first = self.database.insert(heads).values(
            model=self.model, log=uuid.uuid4().hex, entry=count
        )
        advance = first.on_conflict_do_update(
            index_elements=[heads.c.model], set_={"entry": heads.c.entry + count}
        )
        connection.execute(advance)
        last = self._head(connection).entry  # SQLite has RETURNING only from 3.35
        return range(last - count + 1, last + 1)

    def _head(self, connection: sa.Connection) -> Watermark:
        row = connection.execute(_HEAD, {"model": self.model}).first()
        return START if row is None else Watermark(*row)

    def _without_repeats(
        self, connection: sa.Connection, events: Sequence[Event]
    ) -> Iterator[Event]:
        stored = tables.events.c
        taken: set[str] = set()
        for some in _in_parts([event.id for event in events if event.id]):
            found = stored.model == self.model, stored.event_id.in_(some)
            taken.update(connection.scalars(sa.select(stored.event_id).where(*found)))
        for event in events:
            if event.id not in taken:
                yield event
            if event.id:
                taken.add(event.id)

    def _blocks(
        self, connection: sa.Connection, after: int, until: int, ids: bool
    ) -> Iterator[EventBlock]:
        stored = tables.events.c
        effect = sa.func.coalesce(stored.effect, 0)
        columns = stored.user_id, stored.item_id, stored.type, stored.weight, stored.time, effect
        schema = EVENTS.append(pa.field("id", pa.string())) if ids else EVENTS
        for start in range(after, until, BLOCK):
            wanted = self._between(
                start, min(start + BLOCK, until), *columns, *[stored.event_id] * ids
            )
            with connection.execute(wanted) as result:
                parts = [_batch(rows, schema) for rows in result.partitions(_ROWS_AT_ONCE)]
            if parts:
                yield EventBlock.of(pa.concat_batches(parts))

    def _between(self, after: int, until: int, *columns: sa.ColumnElement[Any]) -> sa.Select[Any]:
        """The entry and these columns of one table."""
        stored = columns[0].table.c
        wanted = stored.model == self.model, stored.entry > after, stored.entry <= until
        return sa.select(stored.entry, *columns).where(*wanted).order_by(stored.entry)


_HEAD = sa.select(tables.heads.c.log, tables.heads.c.entry).where(
    tables.heads.c.model == sa.bindparam("model")
)


def _in_parts(ids: list[str]) -> Iterator[list[str]]:
    return (ids[start : start + _IDS_PER_QUERY] for start in range(0, len(ids), _IDS_PER_QUERY))


def _batch(rows: Sequence[Any], schema: pa.Schema) -> pa.RecordBatch:
    return pa.record_batch(list(zip(*rows, strict=True)) or [()] * len(schema), schema=schema)
