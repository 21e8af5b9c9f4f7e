"""The lists that were shown in experiments. They lie beside the events, in the same database."""

import random
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple
from urllib.parse import unquote

import sqlalchemy as sa

from nearkin.events import tables
from nearkin.events.log import EventLog

DAYS_KEPT = 90
_PRUNED_AT_ONCE = 5000
_ESCAPES = ("%", "%25"), ("\n", "%0A")


class Shown(NamedTuple):
    request_id: str
    experiment: str
    arm: str
    user: str  # or visitor
    time: float
    version: int
    items: Sequence[str]
    entry: int  # how far the event log had been read
    visitor: str | None = None  # with or without a user; without one, `user` is the same


def request_id(now: float) -> str:
    """They sort by time, so the table grows at one end, and is pruned at the other."""
    return f"{int(1000 * now):011x}{random.getrandbits(64):016x}"


@dataclass(frozen=True)
class ShownLog:
    events: EventLog

    def add(self, lists: Sequence[Shown], dropped: Mapping[tuple[str, str], int]) -> None:
        """Store lists, and how many of each experiment and arm were not kept.

        The lists of a user or a visitor who has been deleted since they were made are left out.
        """
        model = self.events.model
        earliest = min((one.entry for one in lists), default=2**62)
        with self.events.holding_deletions(earliest) as (connection, deleted):
            rows = []
            for one in lists:
                ids = filter(None, [one.user, one.visitor])
                if all(deleted.last_entry(id) <= one.entry for id in ids):
                    rows.append(_row(model, one))
            _insert(connection, tables.shown, rows)
            counts = [(model, request_id(time.time()), *key, n) for key, n in dropped.items()]
            _insert(connection, tables.dropped, counts)

    def prune(self, before: float) -> int:
        """Erase the oldest few of the lists shown before a time, and give how many those were."""
        if not self.events.database.exists:
            return 0
        model = self.events.model
        lists = tables.shown.c
        lost = tables.dropped.c
        own = lists.model == model
        limit = request_id(max(before, 0))
        old = sa.select(lists.request_id).where(own, lists.request_id < limit)
        with self.events.database.transaction() as connection:
            some = connection.scalars(old.order_by(lists.request_id).limit(_PRUNED_AT_ONCE)).all()
            if some:
                connection.execute(tables.shown.delete().where(own, lists.request_id <= some[-1]))
                those = lost.model == model, lost.request_id < limit
                connection.execute(tables.dropped.delete().where(*those))
        return len(some)


def items_of(stored: str) -> list[str]:
    """The ids in a stored list."""
    lines = stored.split("\n")[1:-1]
    return list(map(unquote, lines)) if "%" in stored else lines


def _row(model: str, shown: Shown) -> tuple[object, ...]:
    """In the order of the table's columns."""
    return (
        model,
        shown.request_id,
        shown.experiment,
        shown.arm,
        shown.user,
        shown.time,
        shown.version,
        _as_lines(shown.items),
        shown.visitor,
    )


def _insert(connection: sa.Connection, table: sa.Table, rows: Sequence[tuple[object, ...]]) -> None:
    """In one statement: row by row, a writer waits for the GIL each time, with the lock held.

    A row that is there already was committed by a try whose answer got lost.
    """
    if rows:
        mark = "?" if connection.dialect.paramstyle == "qmark" else "%s"
        values = ",".join([f"({','.join([mark] * len(table.c))})"] * len(rows))
        statement = f"INSERT INTO {table.name} VALUES {values} ON CONFLICT DO NOTHING"
        connection.exec_driver_sql(statement, tuple(chain.from_iterable(rows)))


def _as_lines(items: Iterable[str]) -> str:
    text = "\0".join(["", *items, ""])  # no id holds NUL
    for plain, escaped in _ESCAPES:
        text = text.replace(plain, escaped)
    return text.replace("\0", "\n")
