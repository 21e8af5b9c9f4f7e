"""An event log's contents as plain values, and a model that follows a log."""

import json
from dataclasses import replace
from typing import NamedTuple

from nearkin.data.updates import START, Event, ItemChange
from nearkin.events import tables
from nearkin.events.database import Database
from nearkin.events.log import EventLog


class Contents(NamedTuple):
    events: list
    items: list
    deleted: list
    until: tuple

    def __bool__(self):
        return any(self[:3])


def contents(log, mark=START, **options):
    updates = log.since(mark, ids=True, **options)
    rows = [row for block in updates.events for row in block.table.to_pylist()]
    rows.sort(key=lambda row: row.pop("entry"))
    changes = [
        ItemChange(row["item"], _with_tuples(json.loads(row["attributes"])), row["hidden"])
        for row in updates.items.to_pylist()
    ]
    return Contents([Event(**row) for row in rows], changes, list(updates.deleted), updates.until)


def to_first_format(log):
    """Takes away what later formats added, and closes the log."""
    first = {f"nearkin_{name}" for name in ("formats", "heads", "events", "items", "deletions")}
    with log.database.transaction() as connection:
        for table in tables.metadata.tables.keys() - first:
            connection.exec_driver_sql(f"DROP TABLE {table}")
        for column in tables.events.c[8:]:
            connection.exec_driver_sql(f"ALTER TABLE nearkin_events DROP COLUMN {column.name}")
        connection.execute(tables.formats.update().values(format=1))
    log.database.close()


def _with_tuples(attributes):
    return {k: tuple(v) if isinstance(v, list) else v for k, v in attributes.items()}


class Following:
    """Answers as its model, with all that is in `log`, read a piece at a time as a server does."""

    def __init__(self, model, folder):
        self.log, self._model = EventLog(Database(folder), "default"), replace(model)

    def __getattr__(self, name):
        recommender, read = self._model.recommender, self._model.updates
        self._model = replace(self._model, updates=self.log.after_training(START, read))
        vars(self._model)["recommender"] = recommender.updated(self._model.updates)
        return getattr(self._model, name)
