"""Copies models' logs from one database to another, of either kind."""

from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any

import sqlalchemy as sa

from nearkin.data.updates import Watermark
from nearkin.events.database import Database
from nearkin.events.tables import heads, metadata

_ROWS_AT_ONCE = 8192


def logged_models(database: Database) -> set[str]:
    if not database.exists:
        return set()
    with database.transaction() as connection:
        return set(connection.scalars(sa.select(heads.c.model).where(heads.c.entry > 0)))


@contextmanager
def copying(source: Database, target: Database, models: Collection[str]) -> Iterator[None]:
    """Replaces these models' rows in every table. That counts once the block has ended."""
    theirs = heads.c.model.in_(models)
    with target.transaction() as connection, closing(_rows(source, models)) as parts:
        connection.execute(heads.update().where(theirs).values(log=heads.c.log))  # writers wait
        replaced = connection.execute(heads.select().where(theirs)).all()
        for table in metadata.sorted_tables:
            if "model" in table.c:
                table.create(connection, checkfirst=True)
                connection.execute(table.delete().where(table.c.model.in_(models)))
        for table, rows in parts:
            connection.execute(table.insert(), rows)
        for model, log, entry in replaced:  # so that a server sees that its log has been replaced
            same = heads.c.model == model, heads.c.log == log
            copied = connection.scalar(sa.select(heads.c.entry).where(*same)) or 0
            later = Watermark(log, max(entry, copied)).next_era
            connection.execute(heads.update().where(*same).values(entry=later))
        yield


def _rows(
    source: Database, models: Collection[str]
) -> Generator[tuple[sa.Table, Sequence[Mapping[Any, Any]]], None, None]:
    """As of one moment. A generator, so that each database answers for its own failures."""
    if source.exists:
        with source.snapshot() as connection:
            for table in metadata.sorted_tables:
                if "model" in table.c and sa.inspect(connection).has_table(table.name):
                    wanted = table.select().where(table.c.model.in_(models))
                    found = connection.execute(wanted.execution_options(yield_per=_ROWS_AT_ONCE))
                    for rows in found.mappings().partitions():
                        yield table, rows
