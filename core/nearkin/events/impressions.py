"""Logs the lists that were shown (impressions), in the same database as the events.

Reports on experiments and placements (named places on a page) join them with the events that
followed, and the reranker learns from those whose candidates a caller sent. A list is logged once,
even if it serves several of these purposes. It belongs to its user and its visitor, and is erased
with either.
"""

import random
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple
from urllib.parse import unquote

import sqlalchemy as sa

from nearkin.data.reranking import Reranking
from nearkin.events import tables
from nearkin.events.log import EventLog
from nearkin.events.statements import LAST_ENTRY

DAYS_KEPT = 90  # an older logged list is pruned
_PRUNED_AT_ONCE = 5000  # lists
_PAUSE = 0.1  # seconds between two batches of pruning, in which other writers get their turn
_ESCAPES = ("%", "%25"), ("\n", "%0A")


class Purpose(NamedTuple):
    """The experiment, arm and placement of a list. Lists that were not logged are counted by it."""

    experiment: str
    arm: str
    placement: str | None


class Impression(NamedTuple):
    """One list, as it was shown."""

    request_id: str
    experiment: str  # empty outside one
    arm: str
    user: str  # or visitor; empty if the request had neither
    time: float
    version: int
    items: Sequence[str]  # as they were returned
    entry: int  # how far the event log had been read
    visitor: str | None = None  # the visitor's id; in a request without a user, also `user`
    placement: str | None = None
    reranking: Reranking | None = None

    @property
    def purpose(self) -> Purpose:
        return Purpose(self.experiment, self.arm, self.placement)


def request_id(now: float) -> str:
    """An id that sorts by time, so the table grows at one end and is pruned at the other."""
    return f"{first_id(now)}{random.getrandbits(64):016x}"


def first_id(now: float) -> str:
    """The time prefix of ids made now: it sorts after all earlier ids, and before the rest."""
    return f"{int(1000 * max(now, 0)):011x}"


@dataclass(frozen=True)
class ImpressionLog:
    """Writes and prunes the impressions of one model."""

    events: EventLog

    def add(self, lists: Sequence[Impression], dropped: Mapping[Purpose, int]) -> None:
        """Store lists, and how many of each purpose were not kept.

        The lists of a user or a visitor who has been deleted since they were made are left out.
        """
        model = self.events.model
        earliest = min((impression.entry for impression in lists), default=LAST_ENTRY)
        # The rows are built before the transaction, while no other writer has to wait.
        all_rows = [_row(model, impression) for impression in lists]
        with self.events.holding_deletions(earliest) as (connection, deleted):
            rows = []
            for impression, row in zip(lists, all_rows, strict=True):
                ids = filter(None, [impression.user, impression.visitor])
                if all(deleted.last_entry(id) <= impression.entry for id in ids):
                    rows.append(row)
            _insert(connection, tables.shown, rows)
            counts = [
                (model, request_id(time.time()), experiment, arm, count, placement)
                for (experiment, arm, placement), count in dropped.items()
            ]
            _insert(connection, tables.dropped, counts)

    def has_older(self, before: float) -> bool:
        """Whether `prune` has anything to do. It only reads."""
        if not self.events.database.exists:
            return False
        with self.events.database.reading() as connection:
            return connection.scalar(self._oldest(before).limit(1)) is not None

    def prune(self, before: float) -> int:
        """Erase one batch of the oldest lists shown before a time, and return their number."""
        if not self.events.database.exists:
            return 0
        model = self.events.model
        lists = tables.shown.c
        dropped_lists = tables.dropped.c
        of_model = lists.model == model
        with self.events.database.transaction() as connection:
            oldest_ids = connection.scalars(self._oldest(before).limit(_PRUNED_AT_ONCE)).all()
            if oldest_ids:
                connection.execute(
                    tables.shown.delete().where(of_model, lists.request_id <= oldest_ids[-1])
                )
                are_old = dropped_lists.model == model, dropped_lists.request_id < first_id(before)
                connection.execute(tables.dropped.delete().where(*are_old))
        return len(oldest_ids)

    def prune_all(self, before: float) -> int:
        """Erase every list that was shown before a time, and return their number."""
        erased = 0
        while self.has_older(before):
            time.sleep(_PAUSE if erased else 0)
            erased += self.prune(before)
        if erased:
            self.events.database.scrub()
        return erased

    def _oldest(self, before: float) -> sa.Select[str]:
        lists = tables.shown.c
        are_old = lists.model == self.events.model, lists.request_id < first_id(before)
        return sa.select(lists.request_id).where(*are_old).order_by(lists.request_id)


def items_of(stored: str) -> list[str]:
    """The ids in a stored list."""
    lines = stored.split("\n")[1:-1]
    return list(map(unquote, lines)) if "%" in stored else lines


def _row(model: str, shown: Impression) -> tuple[object, ...]:
    """An impression's values, in the order of the table's columns."""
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
        shown.placement,
        shown.reranking and shown.reranking.to_json(),
    )


def _insert(connection: sa.Connection, table: sa.Table, rows: Sequence[tuple[object, ...]]) -> None:
    """Insert all the rows in one statement, to keep the database's write lock short.

    Row by row, the writer would wait for the GIL each time. A row that exists already is skipped:
    an earlier attempt committed it, and its reply got lost.
    """
    if rows:
        placeholder = "?" if connection.dialect.paramstyle == "qmark" else "%s"
        one_row = ",".join([placeholder] * len(table.c))
        values = ",".join([f"({one_row})"] * len(rows))
        statement = f"INSERT INTO {table.name} VALUES {values} ON CONFLICT DO NOTHING"
        connection.exec_driver_sql(statement, tuple(chain.from_iterable(rows)))


def _as_lines(items: Iterable[str]) -> str:
    """The stored form of a list: each escaped id between two newlines. `items_of` reverses it."""
    text = "\0".join(["", *items, ""])  # no id holds NUL
    for plain, escaped in _ESCAPES:
        text = text.replace(plain, escaped)
    return text.replace("\0", "\n")
