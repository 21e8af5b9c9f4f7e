"""The statements of each write and each look at the log. Building one costs more than running it.

All take the model's `name`.
"""

from typing import Any

import sqlalchemy as sa

from nearkin.data.updates import BLOCK
from nearkin.events.tables import deletions, events, heads, items


def _own(table: sa.Table) -> sa.ColumnElement[bool]:
    return table.c.model == sa.bindparam("name")


def _among(column: sa.Column[Any]) -> sa.ColumnElement[bool]:
    return _own(column.table) & column.in_(sa.bindparam("ids", expanding=True))


def _between(table: sa.Table, *columns: sa.ColumnElement[Any]) -> sa.Select[Any]:
    """The entries that follow `after`, up to `until`, with these columns."""
    entry = table.c.entry
    wanted = _own(table), entry > sa.bindparam("after"), entry <= sa.bindparam("until")
    return sa.select(entry, *columns).where(*wanted).order_by(entry)


HEAD = sa.select(heads.c.log, heads.c.entry).where(_own(heads))
LOCK_HEAD = heads.update().where(_own(heads)).values(entry=heads.c.entry)
MOVE_HEAD = heads.update().where(_own(heads)).values(entry=sa.bindparam("last"))

ADD_EVENTS = events.insert()
TAKEN_IDS = sa.select(events.c.event_id).where(_among(events.c.event_id))
EVENTS = _between(
    events,
    *events.c["user_id", "item_id", "type", "weight", "time"],
    sa.func.coalesce(events.c.effect, 0),
).limit(BLOCK)
EVENTS_WITH_IDS = EVENTS.add_columns(events.c.event_id)

ADD_ITEMS = items.insert()
FIND_ITEMS = items.select().where(_among(items.c.item_id))
DROP_ITEMS = items.delete().where(_among(items.c.item_id))
CHANGES = _between(items, items.c.item_id, items.c.hidden, sa.cast(items.c.attributes, sa.Text))

DELETIONS = _between(deletions, deletions.c.user_id)
