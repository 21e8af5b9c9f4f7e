"""Copies models' event logs between databases, SQLite or PostgreSQL, for backup and restore.

A restore must not bring back users who were deleted after the backup was made. So the target's
deletions are kept, and are applied to the copy again. A log's head is its row in the table `heads`,
with its last entry number.
"""

from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any

import sqlalchemy as sa

from nearkin.data.deletions import Deletions
from nearkin.data.updates import Watermark
from nearkin.events import erasure, tables
from nearkin.events.database import Database
from nearkin.events.tables import heads

_ROWS_AT_ONCE = 8192
_KEPT_TABLES = tables.hash_keys, tables.tombstones  # the target's rows stay beside the source's
# How long the transaction may be silent, as the caller's block may wait for a bucket.
_SECONDS_OF_IDLENESS = 600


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
    is_copied = heads.c.model.in_(models)
    writing = target.transaction(_SECONDS_OF_IDLENESS)
    with writing as connection, closing(_row_batches(source, models)) as batches:
        old_ends = _lock_heads(connection, models)
        deleted = {model: erasure.read_deletions(connection, model) for model in old_ends}
        _clear(connection, models)
        for table, rows in batches:
            connection.execute(target.insert(table).on_conflict_do_nothing(), rows)
        for model, old_end in old_ends.items():
            _continue_log(connection, model, old_end, deleted[model])
        unowned = {"claim": tables.new_identity(), "store": None}
        connection.execute(heads.update().where(is_copied).values(unowned))
        yield
    if any(deleted.values()):
        target.scrub()


def _lock_heads(connection: sa.Connection, models: Collection[str]) -> dict[str, Watermark]:
    """Make these models' writers wait, and return where each existing log ends."""
    is_wanted = heads.c.model.in_(models)
    connection.execute(heads.update().where(is_wanted).values(log=heads.c.log))  # only locks
    rows = connection.execute(heads.select().where(is_wanted)).all()
    return {head.model: Watermark(head.log, head.entry) for head in rows}


def _clear(connection: sa.Connection, models: Collection[str]) -> None:
    for table in tables.of_models():
        if table not in _KEPT_TABLES:
            table.create(connection, checkfirst=True)
            connection.execute(table.delete().where(table.c.model.in_(models)))


def _continue_log(
    connection: sa.Connection, model: str, old: Watermark, deleted: Deletions
) -> None:
    """Make the copy continue the log that it replaces, which ended at `old`, with its deletions."""
    of_model = heads.c.model == model
    found = connection.execute(sa.select(heads.c.log, heads.c.entry).where(of_model)).first()
    if found is not None:
        head = Watermark(*found)
    elif deleted:  # the copy is of a model that had no log yet
        head = Watermark(old.log, 0)
        connection.execute(heads.insert().values(model=model, log=head.log, entry=0))
    else:
        return
    # A restored log goes on with far higher entry numbers, in its next era. By that jump, a server
    # that followed the old log sees that it must read everything again.
    last = max(head, old).next_era if head.log == old.log else head.entry
    lacking = _missing_deletions(deleted, erasure.read_deletions(connection, model))
    _delete_again(connection, model, lacking, last)
    connection.execute(heads.update().where(of_model).values(entry=last + len(lacking)))


def _missing_deletions(deleted: Deletions, copied: Deletions) -> Deletions:
    """The deletions that the copy lacks.

    A deletion matches by entry or by time, as a migration changes its time and a restore its entry.
    """
    entries = {(deletion.digest, deletion.entry) for deletion in copied.rows}
    times = {(deletion.digest, deletion.time) for deletion in copied.rows}
    missing = []
    for deletion in deleted.rows:
        has_same_entry = (deletion.digest, deletion.entry) in entries
        has_same_time = (deletion.digest, deletion.time) in times
        if not (has_same_entry or has_same_time):
            missing.append(deletion)
    return Deletions(tuple(missing))


def _delete_again(connection: sa.Connection, model: str, deleted: Deletions, last: int) -> None:
    """Record these deletions as the entries after `last`, and erase their users from the copy."""
    if not deleted:
        return
    renumbered = [
        deletion._replace(entry=entry) for entry, deletion in enumerate(deleted.rows, last + 1)
    ]
    erasure.add_deletions(connection, model, renumbered)
    columns = [
        tables.events.c.user_id,
        tables.users.c.user_id,
        *tables.shown.c["user_id", "visitor_id"],
        *tables.merges.c["source", "target"],
    ]
    user_queries = [
        sa.select(column).where(column.table.c.model == model, column.is_not(None))
        for column in columns
    ]
    for user in connection.scalars(sa.union(*user_queries)).all():
        if user in deleted:
            erasure.erase_user(connection, model, user, deleted.of(user)[0].key)


def _row_batches(
    source: Database, models: Collection[str]
) -> Generator[tuple[sa.Table, Sequence[Mapping[Any, Any]]], None, None]:
    """Batches of the models' rows, from one snapshot of the source.

    It is a generator so that each failure is attributed to the right database.
    """
    if source.exists:
        with source.snapshot() as connection:
            for table in tables.of_models():
                if sa.inspect(connection).has_table(table.name):
                    wanted = table.select().where(table.c.model.in_(models))
                    found = connection.execute(wanted.execution_options(yield_per=_ROWS_AT_ONCE))
                    for rows in found.mappings().partitions():
                        yield table, rows
