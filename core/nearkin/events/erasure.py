"""Erases users from the event log, and keeps what was erased from being stored again.

A client may resend an old event after its user was deleted. So each erased event with an id leaves
a tombstone: a keyed hash of the user and the event id, from which neither can be read.
"""

import json
import secrets
import time
from collections.abc import Sequence

import sqlalchemy as sa

from nearkin.data.deletions import Deletion, Deletions, keyed_hash
from nearkin.data.updates import Event
from nearkin.events import merging, statements, tables


def new_deletion(connection: sa.Connection, model: str, user: str, entry: int) -> Deletion:
    """A deletion record, hashed with the model's key. The first deletion creates that key."""
    key = connection.scalar(statements.HASH_KEYS, {"name": model})
    if key is None:
        key = secrets.token_hex(16)
        connection.execute(tables.hash_keys.insert(), {"model": model, "hash_key": key})
    return Deletion(entry, keyed_hash(key, user), key, time.time())


def add_deletions(connection: sa.Connection, model: str, deletions: Sequence[Deletion]) -> None:
    rows = [
        {"model": model, "entry": entry, "user_id": digest, "hash_key": key, "time": when}
        for entry, digest, key, when in deletions
    ]
    connection.execute(tables.deletions.insert(), rows)


def read_deletions(
    connection: sa.Connection, model: str, after: int = 0, until: int = statements.LAST_ENTRY
) -> Deletions:
    wanted = {"name": model, "after": after, "until": until}
    rows = []
    for row in connection.execute(statements.DELETIONS, wanted):
        if row.hash_key is None:  # an older log that cannot be written still has the id itself
            rows.append(Deletion(row.entry, keyed_hash("", row.user_id), "", time.time()))
        else:
            rows.append(Deletion._make(row))
    return Deletions(tuple(rows))


def erase_user(connection: sa.Connection, model: str, user: str, key: str) -> int:
    """Erase all of a user's rows, and count the events. An event with an id leaves a tombstone."""
    events = tables.events.c
    of_user = (events.model == model) & (events.user_id == user)
    with_ids = sa.select(events.event_id).where(of_user, events.event_id.is_not(None)).distinct()
    tombstones = [_tombstone(key, user, event_id) for event_id in connection.scalars(with_ids)]
    if tombstones:
        rows = [{"model": model, "digest": digest} for digest in tombstones]
        connection.execute(statements.ADD_TOMBSTONES, rows)
    merging.erase_merges(connection, model, user)
    connection.execute(statements.USER_UPSERTS.drop, {"name": model, "ids": [user]})
    lists = tables.shown.c
    for column in lists.user_id, lists.visitor_id:
        connection.execute(tables.shown.delete().where(lists.model == model, column == user))
    return connection.execute(tables.events.delete().where(of_user)).rowcount


def without_erased(connection: sa.Connection, model: str, events: Sequence[Event]) -> list[Event]:
    """Drop the events that predate their user's deletion, as their time or a tombstone shows."""
    users = {event.user for event in events if event.id or event.time is not None}
    deletions = _deletions_of(connection, model, users)
    if not deletions:
        return list(events)
    tombstones = [_tombstones_for(event, deletions) for event in events]
    wanted = [digest for of_event in tombstones for digest in of_event]
    stored: set[str] = set()
    for parameters in statements.in_parts(model, wanted):
        stored.update(connection.scalars(statements.FIND_TOMBSTONES, parameters))
    return [
        event
        for event, of_event in zip(events, tombstones, strict=True)
        if stored.isdisjoint(of_event) and not _is_dated_before(event, deletions)
    ]


def _deletions_of(connection: sa.Connection, model: str, users: set[str]) -> Deletions:
    keys = connection.scalars(statements.HASH_KEYS, {"name": model}).all() if users else []
    digests = [keyed_hash(key, user) for key in keys for user in users]
    rows = []
    for parameters in statements.in_parts(model, digests):
        rows += [
            Deletion(*row) for row in connection.execute(statements.FIND_DELETIONS, parameters)
        ]
    return Deletions(tuple(sorted(rows)))


def _is_dated_before(event: Event, deletions: Deletions) -> bool:
    if event.time is None:
        return False
    return any(event.time < deletion.time for deletion in deletions.of(event.user))


def _tombstones_for(event: Event, deletions: Deletions) -> set[str]:
    if not event.id:
        return set()
    return {_tombstone(deletion.key, event.user, event.id) for deletion in deletions.of(event.user)}


def _tombstone(key: str, user: str, event_id: str) -> str:
    return keyed_hash(key, json.dumps([user, event_id]))
