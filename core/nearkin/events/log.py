"""One model's events, item changes and deleted users."""

import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import sqlalchemy as sa

from nearkin.events import checks, tables
from nearkin.events.database import Database
from nearkin.manifest import Manifest
from nearkin.ranking.live import Event, ItemChange, Live
from nearkin.store.store import StoredModel

_IDS_PER_QUERY = 5000


class Watermark(NamedTuple):
    """A place in a log. Every entry up to it was committed, and none after it was read."""

    log: str = ""
    entry: int = 0

    @classmethod
    def of(cls, manifest: Manifest) -> "Watermark":
        """Up to where a version was trained on the log."""
        return cls(manifest.event_log, manifest.watermark)

    def place_in(self, log: str) -> int:
        """The entry, or 0 if this is a place in another log."""
        return self.entry if self.log == log else 0


START = Watermark()


@dataclass(frozen=True)
class Changes:
    """The entries between two watermarks."""

    until: Watermark
    deleted: Sequence[str] = ()
    items: Sequence[ItemChange] = ()
    events: Sequence[Event] = ()

    def __bool__(self) -> bool:
        return bool(self.deleted or self.items or self.events)

    def apply(self, live: Live) -> None:
        live.delete(self.deleted)  # first: a deletion erased the user's earlier events
        live.upsert(self.items)
        live.record(self.events)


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
                    "time": now if event.time is None else event.time,
                    "event_id": event.id or None,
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
                taken = table.delete().where(table.c.model == self.model, table.c.item_id.in_(some))
                rows |= {r.item_id: r._asdict() for r in connection.execute(taken.returning(table))}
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

    def since(self, mark: Watermark = START, *, every_item: bool = False) -> Changes:
        """What came after a watermark; everything, if that is a place in another log.

        A version holds the events and deletions up to its watermark, but no item changes, so
        whoever loads one asks for `every_item`.
        """
        if not self.database.exists:
            return Changes(mark)
        with self.database.transaction() as connection:
            head = self._head(connection)
            if head == mark and not every_item:
                return Changes(head)
            after = mark.place_in(head.log)
            events = self._read(connection, tables.events, after, head.entry)
            deletions = self._read(connection, tables.deletions, after, head.entry)
            # With no upper bound: a change that commits meanwhile renumbers its item's only row.
            items = self._read(connection, tables.items, 0 if every_item else after)
        return Changes(
            head,
            deleted=[row.user_id for row in deletions],
            items=[ItemChange(r.item_id, _with_tuples(r.attributes), r.hidden) for r in items],
            events=[Event(user, item, *rest) for _, _, user, item, *rest in events],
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
        last: int = connection.execute(advance.returning(heads.c.entry)).scalar_one()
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

    def _read(
        self, connection: sa.Connection, table: sa.Table, after: int, until: int = 2**63 - 1
    ) -> Sequence[Any]:
        wanted = table.c.model == self.model, table.c.entry > after, table.c.entry <= until
        return connection.execute(table.select().where(*wanted).order_by(table.c.entry)).all()


@contextmanager
def open_log(stored: StoredModel, url: str | None = None) -> Iterator[EventLog]:
    """A model's log: at the URL, or else in its store."""
    with closing(Database(stored.folder.parent, url)) as database:
        yield EventLog(database, stored.name)


_HEAD = sa.select(tables.heads.c.log, tables.heads.c.entry).where(
    tables.heads.c.model == sa.bindparam("model")
)


def _in_parts(ids: list[str]) -> Iterator[list[str]]:
    return (ids[start : start + _IDS_PER_QUERY] for start in range(0, len(ids), _IDS_PER_QUERY))


def _with_tuples(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(v) if isinstance(v, list) else v for name, v in attributes.items()}
