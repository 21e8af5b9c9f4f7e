"""Merges upserts of attributes into the event log's one row for each item or user.

An "entry" is a sequence number in the log. Readers fetch only the entries after the last that they
saw, so a changed row is stored again under a new one.
"""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from nearkin.data.updates import ItemChange, UserChange, Value
from nearkin.events import merging, statements


def upsert_items(
    connection: sa.Connection, model: str, changes: Sequence[ItemChange], entries: range
) -> None:
    rows = _UpsertRows(
        connection, model, statements.ITEM_UPSERTS, [change.item for change in changes]
    )
    for entry, change in zip(entries, changes, strict=True):
        row = rows.change(change.item, change.attributes, entry)
        row["hidden"] = row.get("hidden", False) if change.hidden is None else change.hidden
    rows.store()


def upsert_users(
    connection: sa.Connection, model: str, changes: Sequence[UserChange], entries: range
) -> None:
    """Upsert users' attributes. An upsert under a merged id changes the id's owner."""
    owner_of = merging.owners(connection, model, (change.user for change in changes))
    rows = _UpsertRows(connection, model, statements.USER_UPSERTS, list(set(owner_of.values())))
    for entry, change in zip(entries, changes, strict=True):
        rows.change(owner_of[change.user], change.attributes, entry)
    rows.store()


def move_upserts(connection: sa.Connection, model: str, source: str, entries: range) -> None:
    """Move a just-merged id's upserts to its owner. Of two values, the later one stays.

    It takes two entries: readers must learn of the owner's new values, and that the source's are
    cleared.
    """
    owner = merging.owners(connection, model, [source])[source]
    rows = _UpsertRows(connection, model, statements.USER_UPSERTS, [source, owner])
    rows.move(source, owner, entries)
    rows.store()


class _UpsertRows:
    """Takes the rows of some ids out of their table, to store them again under new entries."""

    def __init__(
        self, connection: sa.Connection, model: str, upserts: statements.Upserts, ids: list[str]
    ) -> None:
        self._connection = connection
        self._model = model
        self._upserts = upserts
        self._now = time.time()
        self._rows: dict[str, dict[str, Any]] = {}
        for parameters in statements.in_parts(model, ids):
            for row in connection.execute(upserts.find, parameters).mappings():
                self._rows[row[upserts.key]] = dict(row)
            connection.execute(upserts.drop, parameters)

    def change(self, id: str, attributes: Mapping[str, Value], entry: int) -> dict[str, Any]:
        row = self._rows.setdefault(id, {"attributes": {}})
        row |= {"model": self._model, "entry": entry, self._upserts.key: id}
        row["attributes"] |= attributes
        row["times"] = (row.get("times") or {}) | dict.fromkeys(attributes, self._now)
        return row

    def move(self, source: str, target: str, entries: range) -> None:
        moved = self._rows.get(source)
        if moved is None:
            return
        row = self.change(target, {}, entries[0])
        for name, value in moved["attributes"].items():
            when = moved["times"][name]
            if when > row["times"].get(name, 0):
                row["attributes"][name] = value
                row["times"][name] = when
        self.change(source, dict.fromkeys(moved["attributes"]), entries[1])

    def store(self) -> None:
        if self._rows:
            self._connection.execute(self._upserts.add, list(self._rows.values()))
