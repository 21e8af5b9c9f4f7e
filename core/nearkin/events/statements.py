"""The event log's SQL statements, built once, since building one costs more than running it.

One database holds the logs of many models, in the tables of `tables.py`. Each write has a sequence
number in its model's log, its `entry`. A statement that selects, updates or deletes takes the
model's name as the parameter `name`. An insert takes whole rows, with that name as `model`.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import sqlalchemy as sa

from nearkin.events.tables import (
    deletions,
    events,
    hash_keys,
    heads,
    items,
    merges,
    tombstones,
    users,
)

LAST_ENTRY = 2**63 - 1  # as `until`, it sets no upper bound
_IDS_PER_QUERY = 5000


def in_parts(model: str, ids: list[str]) -> Iterator[dict[str, Any]]:
    """The parameters of an id look-up, in batches of `_IDS_PER_QUERY` ids."""
    for start in range(0, len(ids), _IDS_PER_QUERY):
        yield {"name": model, "ids": ids[start : start + _IDS_PER_QUERY]}


def _of_model(table: sa.Table) -> sa.ColumnElement[bool]:
    return table.c.model == sa.bindparam("name")


def _among(column: sa.Column[Any]) -> sa.ColumnElement[bool]:
    """A condition: the row is the model's, and has one of the parameter `ids` in this column."""
    return _of_model(column.table) & column.in_(sa.bindparam("ids", expanding=True))


def _between(table: sa.Table, *columns: sa.ColumnElement[Any]) -> sa.Select[Any]:
    """Select these columns of the entries after the parameter `after`, up to `until`."""
    entry = table.c.entry
    wanted = _of_model(table), entry > sa.bindparam("after"), entry <= sa.bindparam("until")
    return sa.select(entry, *columns).where(*wanted).order_by(entry)


# A model's head is the row with its last entry number. Writers queue for that row's lock, which
# an update that changes nothing takes in both SQLite and PostgreSQL. The row's `log` is the log's
# random identity, within which alone entry numbers hold. `claim` is a random token that the model
# store which owns the log holds too, and `store` says where that store was.
HEAD = sa.select(*heads.c["log", "entry", "claim", "store"]).where(_of_model(heads))
LOCK_HEAD = heads.update().where(_of_model(heads)).values(entry=heads.c.entry)
MOVE_HEAD = heads.update().where(_of_model(heads)).values(entry=sa.bindparam("last"))

ADD_EVENTS = events.insert()
# The stored events that have one of the event `ids` and one of the `items`.
FIND_EVENTS = sa.select(*events.c["event_id", "user_id", "item_id", "type"]).where(
    _among(events.c.event_id), events.c.item_id.in_(sa.bindparam("items", expanding=True))
)


class Upserts(NamedTuple):
    """The statements for a table of upserts, which has one row for each item or user."""

    key: str  # the column of the ids
    add: sa.Insert
    find: sa.Select[Any]
    drop: sa.Delete
    changes: sa.Select[Any]  # with the columns of `updates.ITEMS`


def _upserts(key: sa.Column[Any], hidden: sa.ColumnElement[bool]) -> Upserts:
    table = key.table
    texts = (sa.cast(column, sa.Text) for column in table.c["attributes", "times"])
    return Upserts(
        key=key.name,
        add=table.insert(),
        find=table.select().where(_among(key)),
        drop=table.delete().where(_among(key)),
        changes=_between(table, key, hidden, *texts),
    )


ITEM_UPSERTS = _upserts(items.c.item_id, items.c.hidden)
USER_UPSERTS = _upserts(users.c.user_id, sa.false())  # a user cannot be hidden

# A merge makes two user ids one person, as when a visitor logs in: `source` joins `target`.
MERGES = _between(merges, *merges.c["source", "target"])
FIND_MERGES = sa.select(*merges.c["source", "target"]).where(_among(merges.c.source))

# A deletion records that a user was erased, and when. So that the log need not keep the id, its
# `user_id` is a hash of the id, keyed by `hash_key`. To look a user up, hash their id with each of
# the model's `HASH_KEYS`.
_DELETION = deletions.c["user_id", "hash_key", "time"]
DELETIONS = _between(deletions, *_DELETION)
FIND_DELETIONS = sa.select(deletions.c.entry, *_DELETION).where(_among(deletions.c.user_id))
HASH_KEYS = sa.select(hash_keys.c.hash_key).where(_of_model(hash_keys))

# A deletion stands for a user, and a tombstone for one of their erased events, so that a client
# that resends the event cannot store it again. Its `digest` is a keyed hash of user and event id.
FIND_TOMBSTONES = sa.select(tombstones.c.digest).where(_among(tombstones.c.digest))
ADD_TOMBSTONES = sa.text(
    f"INSERT INTO {tombstones.name} VALUES (:model, :digest) ON CONFLICT DO NOTHING"
)
