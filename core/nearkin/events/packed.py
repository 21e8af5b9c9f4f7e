"""Reads events from the database in bulk, as Arrow columns.

Fetching a row costs the driver and Python several times what the database needs to concatenate it.
So the database packs each column of many rows into one value, which Arrow splits.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from nearkin.data.updates import BLOCK, EVENTS, EventBlock, by_user
from nearkin.events import tables

_ROWS_AT_ONCE = 1 << 14  # with the longest contexts, still under either database's 1 GB for a value
_BETWEEN_TEXTS = b"\xff"  # no UTF-8 text has this byte
_BETWEEN_NUMBERS = b","  # SQLite's default, with which it packs twice as fast
_TICKS_A_SECOND = 1 << 22  # float64's resolution for times since 2004, so they are whole ticks
_EVENTS_WITH_IDS = EVENTS.append(pa.field("id", pa.string()))
# Most events have these defaults. Only other values are packed, along with their entry numbers.
_DEFAULTS = {
    "type": None,
    "weight": 1.0,
    "effect": 0,
    "context": None,
    "by_token": False,
    "id": None,
}


class _PackedEvents(NamedTuple):
    """The events of one query."""

    entries: pa.Array
    columns: dict[str, pa.Array]  # all-default columns are left out; texts are not encoded


def read_blocks(
    connection: sa.Connection, model: str, after: int, until: int, *, ids: bool
) -> Iterator[EventBlock]:
    """The events that follow one entry, up to another."""
    schema = _EVENTS_WITH_IDS if ids else EVENTS
    statement = _statement(connection.dialect.name, schema)
    parts: list[_PackedEvents] = []
    while after < until:
        wanted = {"name": model, "after": after, "until": until}
        packed = connection.execute(statement, wanted).one()._asdict()
        if packed["entry"] is None:
            break
        parts.append(_unpacked(packed, schema))
        entries = np.asarray(parts[-1].entries)
        after = until if len(entries) < _ROWS_AT_ONCE else int(entries.max())
        if len(parts) * _ROWS_AT_ONCE >= BLOCK:
            yield _block(parts, schema)
            parts = []
    if parts:
        yield _block(parts, schema)


@cache
def _statement(dialect: str, schema: pa.Schema) -> sa.Executable:
    """A query whose one row packs the next batch of events. All columns share one order."""
    events = tables.events.c
    stored: dict[str, sa.ColumnElement[Any]] = {
        "entry": events.entry,
        "user": events.user_id,
        "item": events.item_id,
        "type": events.type,
        "weight": _at_full_precision(dialect, events.weight),
        "time": _at_full_precision(dialect, events.time * _TICKS_A_SECOND),
        "effect": events.effect,
        "context": events.context,
        "by_token": events.by_token,
        "id": events.event_id,
    }
    columns = []
    for field in schema:
        name = field.name
        is_given = None
        if name in _DEFAULTS:
            is_given = events.weight != 1 if name == "weight" else stored[name].is_not(None)
            entries = _packed(dialect, events.entry, _BETWEEN_NUMBERS, is_given)
            columns.append(entries.label(f"entries_with_{name}"))
        columns.append(_packed(dialect, stored[name], _separator(field), is_given).label(name))
    until = sa.bindparam("until", type_=sa.BigInteger)
    are_later = (events.model == sa.bindparam("name")) & (events.entry > sa.bindparam("after"))
    later = sa.select(events.entry).where(are_later, events.entry <= until).order_by(events.entry)
    # The batch's last entry, or null if fewer are left. An aggregate itself takes no LIMIT.
    last = later.offset(_ROWS_AT_ONCE - 1).limit(1).correlate(None).scalar_subquery()
    return sa.select(*columns).where(are_later, events.entry <= sa.func.coalesce(last, until))


def _at_full_precision(dialect: str, number: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
    """A number that keeps full precision as text.

    SQLite prints only 15 digits of a fraction unless `quote` is used. That is slow, so whole
    numbers are cast instead.
    """
    if dialect != "sqlite":
        return number
    whole = sa.cast(number, sa.BigInteger)
    return sa.case((number == whole, whole), else_=sa.func.quote(number))


def _packed(
    dialect: str,
    column: sa.ColumnElement[Any],
    separator: bytes,
    only: sa.ColumnElement[bool] | None,
) -> sa.ColumnElement[bytes]:
    """The SQL aggregate that joins a column's values, or `only` some, into one byte string."""
    between = sa.literal(separator, sa.LargeBinary)
    if dialect != "sqlite":
        joined = sa.func.string_agg(sa.func.convert_to(sa.cast(column, sa.Text), "UTF8"), between)
    elif separator == _BETWEEN_NUMBERS:
        joined = sa.func.group_concat(column)
    else:
        joined = sa.func.group_concat(column, between)
    return sa.cast(joined if only is None else joined.filter(only), sa.LargeBinary)


def _unpacked(packed: dict[str, bytes | None], schema: pa.Schema) -> _PackedEvents:
    entry = schema.field("entry")
    columns = {}
    for field in schema:
        values = packed[field.name]
        if values is not None:
            columns[field.name] = _split(values, field)
    entries = columns["entry"]
    columns["time"] = pa.array(np.asarray(columns["time"]) / _TICKS_A_SECOND)
    for name, values in columns.items():
        if len(values) < len(entries):
            places = pc.index_in(entries, _split(packed[f"entries_with_{name}"], entry))
            columns[name] = values.take(places).fill_null(pa.scalar(_DEFAULTS[name], values.type))
    return _PackedEvents(entries, columns)


def _split(packed: bytes | None, field: pa.Field) -> pa.Array:
    texts = pc.split_pattern(pa.array([packed], pa.binary()), _separator(field)).values
    return texts.view(pa.string()).cast(_decoded_type(field))


def _block(parts: list[_PackedEvents], schema: pa.Schema) -> EventBlock:
    """Join the parts into a block, column by column, so that the events are never held twice."""
    users = _joined_column(parts, schema.field("user"))
    order, user_hashes = by_user(users)
    columns = []
    for field in schema:
        if field.name == "user":
            columns.append(users.take(order))
        elif any(field.name in part.columns for part in parts):
            columns.append(_joined_column(parts, field).take(order))
        else:
            columns.append(_defaults(field)[: len(order)])
    table = pa.record_batch(columns, schema=schema)
    return EventBlock(table, user_hashes, int(np.asarray(table["entry"]).max()))


def _joined_column(parts: list[_PackedEvents], field: pa.Field) -> pa.Array:
    pieces = []
    for part in parts:
        piece = part.columns.pop(field.name, None)
        if piece is None:
            piece = _defaults(field)[: len(part.entries)].cast(_decoded_type(field))
        pieces.append(piece)
    column = pa.concat_arrays(pieces)
    return column if column.type == field.type else column.dictionary_encode()


@cache
def _defaults(field: pa.Field) -> pa.Array:
    """A column of defaults, shared by all the blocks in which no event sets this field."""
    column = pa.repeat(pa.scalar(_DEFAULTS[field.name], _decoded_type(field)), BLOCK)
    return column if column.type == field.type else column.dictionary_encode()


def _decoded_type(field: pa.Field) -> pa.DataType:
    return pa.string() if pa.types.is_dictionary(field.type) else field.type


def _separator(field: pa.Field) -> bytes:
    return _BETWEEN_TEXTS if _decoded_type(field) == pa.string() else _BETWEEN_NUMBERS
