"""Where the log lives: an SQLite file in the store, or PostgreSQL for several machines."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from filelock import FileLock
from sqlalchemy.dialects import postgresql, sqlite

from nearkin.errors import InputError, StoreError, UnavailableError
from nearkin.events import tables

_PATIENCE = 5  # seconds to wait for a connection or a lock
_SCHEMA_LOCK = int.from_bytes(b"nearkin")


class Database:
    """Nothing is opened until it is used, and only a write creates the SQLite file."""

    def __init__(self, store: Path, url: str | None = None) -> None:
        self._file = None if url else (store / "events.sqlite").absolute()
        self._engine = _postgres(url) if url else _sqlite(self._file)
        self._prepared = False
        self.name = str(self._file or self._engine.url.set(query={}))  # without the password

    @property
    def exists(self) -> bool:
        return self._prepared or self._file is None or os.path.exists(self._file)  # noqa: PTH110

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        """What is done inside is durable once it ends, or else not done at all."""
        try:
            if not self._prepared:
                self._prepare()
            with self._engine.begin() as connection:
                yield connection
        except (sa.exc.DBAPIError, sa.exc.TimeoutError, OSError) as error:
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            raise UnavailableError(
                f"The event log {self.name} cannot be used: {cause}. Check it, and try again."
            ) from error

    def insert(self, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
        """An insert that can say what to do on a conflict."""
        return sqlite.insert(table) if self._file else postgresql.insert(table)

    def scrub(self) -> None:
        """Leave no copy of deleted rows in SQLite's write-ahead log."""
        if self._file:
            with self.transaction() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self._engine.dispose()

    def _prepare(self) -> None:
        """Create the tables, under a lock, as workers and replicas start together."""
        if self._file:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{self._file}.lock"), self._engine.begin() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
                self._create_tables(connection)
        else:
            with self._engine.begin() as connection:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_SCHEMA_LOCK)))
                self._create_tables(connection)
        self._prepared = True

    def _create_tables(self, connection: sa.Connection) -> None:
        tables.formats.create(connection, checkfirst=True)
        found = connection.scalar(sa.select(sa.func.max(tables.formats.c.format)))
        if found is not None and found > tables.FORMAT:
            raise StoreError(
                f"The event log {self.name} has format {found}, and this nearkin reads up to "
                f"{tables.FORMAT}. Upgrade nearkin."
            )
        tables.metadata.create_all(connection)
        if found is None:
            connection.execute(tables.formats.insert().values(format=tables.FORMAT))


def _sqlite(file: Path | None) -> sa.Engine:
    url = sa.URL.create("sqlite", database=str(file))
    engine = sa.create_engine(url, connect_args={"timeout": _PATIENCE}, hide_parameters=True)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, record: Any) -> None:
        connection.executescript("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON")

    return engine


def _postgres(text: str) -> sa.Engine:
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgres", "postgresql"):
        raise InputError(
            "The event log's URL must look like postgresql://USER:PASSWORD@HOST/DATABASE. "
            "Without one, the log is an SQLite file in the store."
        )
    patience = {"connect_timeout": str(_PATIENCE), "tcp_user_timeout": str(1000 * _PATIENCE)}
    url = url.set(drivername="postgresql+psycopg", query=patience | dict(url.query))
    try:
        return sa.create_engine(url, pool_pre_ping=True, hide_parameters=True)
    except ImportError:
        raise InputError(
            "An event log in PostgreSQL needs psycopg. Run: pip install 'psycopg[binary]'"
        ) from None
