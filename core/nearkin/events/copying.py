"""Copies models' event logs between databases, SQLite or PostgreSQL, for backup and restore."""

from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any

import sqlalchemy as sa

from nearkin.data.deletions import Deletions
from nearkin.data.updates import Watermark
from nearkin.events import erasure, tables
from nearkin.events.database import Database
from nearkin.events.tables import heads, metadata

_ROWS_AT_ONCE = 8192
_JOINED = tables.hash_keys, tables.tombstones  # the target's rows stay beside the source's
_SECONDS_OF_IDLENESS = 600  # the caller's block may wait for a bucket


def logged_models(database: Database) -> set[str]:
    if not database.exists:
        return set()
    with database.reading() as connection:
        return set(connection.scalars(sa.select(heads.c.model).where(heads.c.entry > 0)))


@contextmanager
def copying(source: Database, target: Database, models: Collection[str]) -> Iterator[None]:
    """Replace these models' rows in every table of `target`, and commit when the block ends.

    Users who were deleted in the target stay deleted. No store owns the copy until one uses it.
    """
    theirs = heads.c.model.in_(models)
    writing = target.transaction(_SECONDS_OF_IDLENESS)
    with writing as connection, closing(_rows(source, models)) as parts:
        connection.execute(heads.update().where(theirs).values(log=heads.c.log))  # writers wait
        replaced = connection.execute(heads.select().where(theirs)).all()
        deleted = {head.model: erasure.read_deletions(connection, head.model) for head in replaced}
        for table in metadata.sorted_tables:
            if "model" in table.c and table not in _JOINED:
                table.create(connection, checkfirst=True)
                connection.execute(table.delete().where(table.c.model.in_(models)))
        for table, rows in parts:
            connection.execute(target.insert(table).on_conflict_do_nothing(), rows)
        for head in replaced:
            _succeed(connection, head.model, Watermark(head.log, head.entry), deleted[head.model])
        unowned = {"claim": tables.new_identity(), "store": None}
        connection.execute(heads.update().where(theirs).values(unowned))
        yield
    if any(deleted.values()):
        target.scrub()


def _succeed(connection: sa.Connection, model: str, old: Watermark, deleted: Deletions) -> None:
    """Make the copy continue the log that it replaces, which ended at `old`, with its deletions."""
    own = heads.c.model == model
    found = connection.execute(sa.select(heads.c.log, heads.c.entry).where(own)).first()
    if found is not None:
        head = Watermark(*found)
    elif deleted:  # the copy is of a model that had no log yet
        head = Watermark(old.log, 0)
        connection.execute(heads.insert().values(model=model, log=head.log, entry=0))
    else:
        return
    # In the next era, so that a server sees that its log has been replaced.
    last = max(head, old).next_era if head.log == old.log else head.entry
    lacking = _lacking(deleted, erasure.read_deletions(connection, model))
    _delete_again(connection, model, lacking, last)
    connection.execute(heads.update().where(own).values(entry=last + len(lacking)))


def _lacking(deleted: Deletions, copied: Deletions) -> Deletions:
    """The deletions that the copy lacks.

    A deletion matches by entry or by time, as a migration changes its time and a restore its entry.
    """
    entries = {(one.digest, one.entry) for one in copied.rows}
    times = {(one.digest, one.time) for one in copied.rows}
    others = (one for one in deleted.rows if (one.digest, one.entry) not in entries)
    return Deletions(tuple(one for one in others if (one.digest, one.time) not in times))


def _delete_again(connection: sa.Connection, model: str, deleted: Deletions, last: int) -> None:
    if not deleted:
        return
    renumbered = [one._replace(entry=entry) for entry, one in enumerate(deleted.rows, last + 1)]
    erasure.add_deletions(connection, model, renumbered)
    columns = [
        tables.events.c.user_id,
        tables.users.c.user_id,
        *tables.shown.c["user_id", "visitor_id"],
        *tables.merges.c["source", "target"],
    ]
    people = (sa.select(c).where(c.table.c.model == model, c.is_not(None)) for c in columns)
    for user in connection.scalars(sa.union(*people)).all():
        if user in deleted:
            erasure.erase_user(connection, model, user, deleted.of(user)[0].key)


def _rows(
    source: Database, models: Collection[str]
) -> Generator[tuple[sa.Table, Sequence[Mapping[Any, Any]]], None, None]:
    """Batches of the models' rows, from one snapshot of the source.

    It is a generator so that each failure is attributed to the right database.
    """
    if source.exists:
        with source.snapshot() as connection:
            for table in metadata.sorted_tables:
                if "model" in table.c and sa.inspect(connection).has_table(table.name):
                    wanted = table.select().where(table.c.model.in_(models))
                    found = connection.execute(wanted.execution_options(yield_per=_ROWS_AT_ONCE))
                    for rows in found.mappings().partitions():
                        yield table, rows
