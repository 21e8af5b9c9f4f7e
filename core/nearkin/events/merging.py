"""Stores which user ids were merged into others. Events stay under their original id.

A merge typically joins an anonymous visitor's id to a member's at login. The id that stays is the
owner. These functions run inside the caller's transaction.
"""

from collections.abc import Iterable

import sqlalchemy as sa

from nearkin.errors import ConflictError
from nearkin.events import statements, tables


def add_merge(connection: sa.Connection, model: str, entry: int, source: str, target: str) -> bool:
    """Record that `source` is merged into `target`. False if the two are one user already."""
    owner_of = owners(connection, model, [source, target])
    owner = owner_of[target]
    if owner_of[source] == owner:
        return False
    if owner_of[source] != source:  # as on a shared computer; following it would join two people
        raise ConflictError(
            f"The user {source!r} was already merged into another user. Give a visitor a new id "
            "when they log out."
        )
    merges = tables.merges.c
    earlier = tables.merges.update().where(merges.model == model, merges.target == source)
    connection.execute(earlier.values(target=owner))
    row = {"model": model, "entry": entry, "source": source, "target": owner}
    connection.execute(tables.merges.insert(), row)
    return True


def owners(connection: sa.Connection, model: str, users: Iterable[str]) -> dict[str, str]:
    """The owner of each id: the id that it was merged into, or else the id itself."""
    owner_of = {user: user for user in users}
    for parameters in statements.in_parts(model, list(owner_of)):
        for source, target in connection.execute(statements.FIND_MERGES, parameters):
            owner_of[source] = target
    return owner_of


def ids_of(connection: sa.Connection, model: str, user: str) -> list[str]:
    """All the ids of one person."""
    owner = owners(connection, model, [user])[user]
    merges = tables.merges.c
    sources = sa.select(merges.source).where(merges.model == model, merges.target == owner)
    return [owner, *connection.scalars(sources.order_by(merges.entry))]


def erase_merges(connection: sa.Connection, model: str, user: str) -> None:
    merges = tables.merges.c
    for column in merges.source, merges.target:
        connection.execute(tables.merges.delete().where(merges.model == model, column == user))
