"""Erases old events from the event log, but keeps dislikes, undos and what an undo may refer to.

This is `nearkin prune --events-older-than`. It works in batches with pauses, so that servers can go
on writing.
"""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from nearkin.data.effects import Effect
from nearkin.data.weighting import Weighting
from nearkin.events import merging, tables
from nearkin.events.database import Database

_ROWS_AT_ONCE = 8192
_PAUSE = 0.1  # seconds between two batches, in which other writers get their turn
_UNDOS = Effect.RETURN, Effect.UNDO


def drop_old_events(
    database: Database, model: str, before: float, last: int, weighting: Weighting
) -> tuple[int, int]:
    """Erase events dated before `before`, up to the entry `last`.

    Returns how many were erased, and how many old ones stay because they follow `last`.

    Dislikes and undos stay. So do the events that an undo may be meant for: without them, it would
    take back a row of the training data.
    """
    events = tables.events.c
    of_model = events.model == model
    with database.reading() as connection:
        types = connection.scalars(sa.select(events.type).where(of_model).distinct()).all()
        effects = {kind: weighting.effect_of(kind) for kind in types if kind}
        undone = _undone_pairs(connection, model, effects)
        always_stays = has_effect(effects, Effect.DISLIKE, *_UNDOS)
        is_old = of_model & (events.time < before) & ~always_stays
        count_later = sa.select(sa.func.count()).where(is_old, events.entry > last)
        spared = connection.execute(count_later).scalar_one()
    erased = _erase_in_batches(database, model, is_old & (events.entry <= last), undone)
    database.scrub()
    return erased, spared


def _undone_pairs(
    connection: sa.Connection, model: str, effects: Mapping[str, Effect | None]
) -> set[tuple[str, str]]:
    """The pairs of user and item that have a return or an undo."""
    events = tables.events.c
    pairs = sa.select(events.user_id, events.item_id).distinct()
    undos = pairs.where(events.model == model, has_effect(effects, *_UNDOS))
    return set(_by_owner(connection, model, connection.execute(undos).all()))


def _erase_in_batches(
    database: Database, model: str, is_due: sa.ColumnElement[bool], kept_pairs: set[tuple[str, str]]
) -> int:
    """Erase the events that are due, unless their user and item are among `kept_pairs`."""
    events = tables.events.c
    batch = sa.select(events.entry, events.user_id, events.item_id).where(is_due)
    batch = batch.order_by(events.entry).limit(_ROWS_AT_ONCE)
    erased = 0
    after = 0
    while True:
        with database.reading() as connection:
            rows = connection.execute(batch.where(events.entry > after)).all()
            pairs = _by_owner(connection, model, rows)
        entries = [
            row.entry for row, pair in zip(rows, pairs, strict=True) if pair not in kept_pairs
        ]
        with database.transaction() as connection:
            erase = tables.events.delete().where(events.model == model, events.entry.in_(entries))
            erased += connection.execute(erase).rowcount
        if len(rows) < _ROWS_AT_ONCE:
            return erased
        after = rows[-1].entry
        time.sleep(_PAUSE)


def _by_owner(connection: sa.Connection, model: str, rows: Sequence[Any]) -> list[tuple[str, str]]:
    """Each event's (owner of the user id, item), since a member can undo a visitor's event."""
    owner_of = merging.owners(connection, model, (row.user_id for row in rows))
    return [(owner_of[row.user_id], row.item_id) for row in rows]


def has_effect(by_type: Mapping[str, Effect | None], *effects: Effect) -> sa.ColumnElement[Any]:
    """An SQL condition: the event has one of these effects, stated or implied by its type."""
    events = tables.events.c
    types = [kind for kind, effect in by_type.items() if effect in effects]
    is_named = sa.func.coalesce(events.effect, 0).in_([int(effect) for effect in effects])
    is_implied = events.effect.is_(None) & sa.func.coalesce(events.type, "").in_(types)
    return is_named | is_implied
