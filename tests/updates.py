"""An event log's contents as plain values, and a model that follows a log."""

import json
from dataclasses import replace
from typing import NamedTuple

import sqlalchemy as sa

from nearkin.data.updates import START, Event, ItemChange
from nearkin.events import tables
from nearkin.events.database import Database
from nearkin.events.log import EventLog


class Contents(NamedTuple):
    events: list
    items: list
    deleted: object
    until: tuple

    def __bool__(self):
        return any(self[:3])


def contents(log, mark=START, **options):
    updates = log.since(mark, ids=True, **options)
    rows = [row for block in updates.events for row in block.table.to_pylist()]
    rows.sort(key=lambda row: row.pop("entry"))
    for row in rows:
        row["context"] = json.loads(row["context"] or "{}")
    changes = [
        ItemChange(row["item"], _with_tuples(json.loads(row["attributes"])), row["hidden"])
        for row in updates.items.to_pylist()
    ]
    return Contents([Event(**row) for row in rows], changes, updates.deleted, updates.until)


_FORMAT_1 = {
    "formats": "format INTEGER NOT NULL, PRIMARY KEY (format)",
    "heads": "model TEXT NOT NULL, log TEXT NOT NULL, entry BIGINT NOT NULL, PRIMARY KEY (model)",
    "events": "model TEXT NOT NULL, entry BIGINT NOT NULL, user_id TEXT NOT NULL, "
    "item_id TEXT NOT NULL, weight DOUBLE PRECISION NOT NULL, type TEXT, "
    "time DOUBLE PRECISION NOT NULL, event_id TEXT, PRIMARY KEY (model, entry), "
    "UNIQUE (model, event_id)",
    "items": "model TEXT NOT NULL, entry BIGINT NOT NULL, item_id TEXT NOT NULL, "
    "attributes JSON NOT NULL, hidden BOOLEAN NOT NULL, PRIMARY KEY (model, entry), "
    "UNIQUE (model, item_id)",
    "deletions": "model TEXT NOT NULL, entry BIGINT NOT NULL, user_id TEXT NOT NULL, "
    "PRIMARY KEY (model, entry)",
}
_ARM = "model TEXT NOT NULL, request_id TEXT NOT NULL, experiment TEXT NOT NULL, arm TEXT NOT NULL"
_FORMAT_2 = [
    "ALTER TABLE nearkin_events ADD COLUMN effect SMALLINT",
    "ALTER TABLE nearkin_events ADD COLUMN value DOUBLE PRECISION",
    "ALTER TABLE nearkin_events ADD COLUMN request_id TEXT",
    f"CREATE TABLE nearkin_shown ({_ARM}, user_id TEXT NOT NULL, time DOUBLE PRECISION NOT NULL, "
    "version INTEGER NOT NULL, item_ids TEXT NOT NULL, PRIMARY KEY (model, request_id))",
    "CREATE INDEX nearkin_shown_by_user ON nearkin_shown (model, user_id, time)",
    f"CREATE TABLE nearkin_dropped ({_ARM}, lists INTEGER NOT NULL, "
    "PRIMARY KEY (model, request_id))",
]


def to_old_format(log, number, deleted=()):
    """Rewrites the log as a release stored it, and closes it. `deleted` are its deleted ids."""
    with log.database.transaction() as connection:
        run = connection.exec_driver_sql
        rows = {t: connection.execute(t.select()).all() for t in tables.metadata.sorted_tables}
        tables.metadata.drop_all(connection)
        for name, columns in _FORMAT_1.items():
            run(f"CREATE TABLE nearkin_{name} ({columns})")
        run("CREATE INDEX nearkin_events_by_user ON nearkin_events (model, user_id)")
        for statement in _FORMAT_2 if number == 2 else ():
            run(statement)
        (old := sa.MetaData()).reflect(connection)
        for table in tables.heads, tables.events, tables.items, tables.deletions, tables.shown:
            for place, row in enumerate(rows[table] if table.name in old.tables else ()):
                values = {name: getattr(row, name) for name in old.tables[table.name].c.keys()}  # noqa: SIM118
                if table is tables.deletions:
                    values["user_id"] = deleted[place]
                connection.execute(old.tables[table.name].insert(), values)
        run(f"INSERT INTO nearkin_formats VALUES ({number})")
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
