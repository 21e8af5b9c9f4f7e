"""Turns a batch of events into rows of the event log, and leaves out those already stored.

`EventLog.record` calls this inside its transaction. A client may safely send an event again, if the
event has an id.
"""

import json
import time
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from nearkin.data.updates import Event
from nearkin.events import merging, statements

_TICK = 1e-6  # seconds between the events of one call that have no time, to keep their order


def add_events(
    connection: sa.Connection, model: str, events: Sequence[Event], entries: range
) -> None:
    """Store the events under the first of these entry numbers."""
    rows = [
        {
            "model": model,
            "entry": entry,
            "user_id": event.user,
            "item_id": event.item,
            "weight": event.weight,
            "type": event.type or None,
            "time": when,
            "event_id": event.id or None,
            "effect": int(event.effect) or None,
            "value": event.value,
            "request_id": event.request_id or None,
            "context": _context_as_json(event),
            "by_token": event.by_token or None,
        }
        for entry, event, when in zip(entries, events, _times(events), strict=False)
    ]
    if rows:
        connection.execute(statements.ADD_EVENTS, rows)


def without_duplicates(connection: sa.Connection, model: str, events: list[Event]) -> list[Event]:
    """Drop events whose id, user, item and type are already stored, or repeat in the batch.

    An id alone is not enough: the lines of an order may share its number.
    """
    with_ids = [event for event in events if event.id]
    stored = _stored_with_same_ids(connection, model, with_ids)
    users = [*(event.user for event in with_ids), *(row.user_id for row in stored)]
    owner_of = merging.owners(connection, model, users)
    known = {
        _identity(event_id, owner_of[user], item, kind) for event_id, user, item, kind in stored
    }
    fresh = []
    for event in events:
        owner = owner_of.get(event.user, event.user)
        identity = _identity(event.id, owner, event.item, event.type)
        if identity not in known:
            fresh.append(event)
        if event.id:
            known.add(identity)
    return fresh


def _stored_with_same_ids(connection: sa.Connection, model: str, events: list[Event]) -> list[Any]:
    event_ids = list({str(event.id) for event in events})
    items = list({event.item for event in events})
    rows: list[Any] = []
    for parameters in statements.in_parts(model, event_ids):
        rows += connection.execute(statements.FIND_EVENTS, parameters | {"items": items})
    return rows


def _identity(event_id: str | None, user: str, item: str, kind: str | None) -> tuple[object, ...]:
    return event_id, user, item, (kind or "").lower()


def _context_as_json(event: Event) -> str | None:
    """The context with sorted keys, so that equal contexts are one text, which readers share."""
    return json.dumps(dict(event.context), sort_keys=True) if event.context else None


def _times(events: Sequence[Event]) -> list[float]:
    """Each event's time to store. Missing and future times become now, plus ticks to keep order.

    Future events that share a time still share one, so they remain one step.
    """
    now = time.time()
    future_times = sorted({event.time for event in events if event.time and event.time > now})
    moved = {future: now + _TICK * place for place, future in enumerate(future_times)}
    return [
        now + _TICK * place if event.time is None else moved.get(event.time, event.time)
        for place, event in enumerate(events)
    ]
