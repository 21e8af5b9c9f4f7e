"""Connections to the event log's database: SQLite in the store, or PostgreSQL for replicas."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from nearkin.errors import InputError, UnavailableError
from nearkin.events.postgres import Postgres
from nearkin.events.sqlite import Sqlite

SQLITE_URL = "sqlite:///"
_SECONDS_OF_IDLENESS = 5  # PostgreSQL ends a write transaction that is silent for longer


class Database:
    """One interface to both backends. It connects lazily; only a write creates the SQLite file."""

    def __init__(self, store: Path | None, url: str | None = None) -> None:
        """`store` is the store's folder, or None for a store in a bucket."""
        self._backend = _backend_for(store, url)
        self.name = self._backend.name
        self.close = self._backend.close
        self.insert = self._backend.insert  # the dialect's INSERT, which has ON CONFLICT
        self.scrub = self._backend.scrub  # overwrites the bytes of deleted rows

    @property
    def exists(self) -> bool:
        with self.explaining():
            return self._backend.exists()

    @contextmanager
    def transaction(self, idleness: int = _SECONDS_OF_IDLENESS) -> Iterator[sa.Connection]:
        """A write transaction: durable when the block ends, or else rolled back.

        Other writers wait for it, so PostgreSQL ends one that is silent for `idleness` seconds.
        """
        with self.explaining(), self._backend.writing(idleness) as connection:
            yield connection

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """A read-only connection. It neither waits for writers nor blocks them."""
        with self.explaining(), self._backend.reading() as connection:
            yield connection

    @contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        """A read-only connection whose queries all see the database at one moment."""
        with self.reading() as connection:
            connection.exec_driver_sql(self._backend.SNAPSHOT)
            yield connection

    def sweep(self, before: float) -> None:
        """Clear the last remains of what was erased before a time. Writers wait meanwhile."""
        with self.explaining():
            self._backend.sweep(before)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Report a failure in the block as an error that names this database."""
        try:
            with self._backend.explaining():
                yield
        except (sa.exc.DBAPIError, sa.exc.TimeoutError, OSError) as error:
            cause = getattr(error, "orig", None) or getattr(error, "strerror", None) or error
            cause = str(cause).strip().partition("\n")[0]
            raise UnavailableError(
                f"The event log {self.name} cannot be used: {cause}. Check it, and try again."
            ) from error


def _backend_for(store: Path | None, url: str | None) -> Postgres | Sqlite:
    if url and url.startswith(SQLITE_URL):
        file = Path(url.removeprefix(SQLITE_URL)).absolute()
        if file.is_dir() or file.name == ":memory:" or not file.parent.is_dir():
            raise InputError(f"The event log cannot be {file}. Name a file in a real folder.")
        return Sqlite(file)
    if url:
        return Postgres(url)
    if store is None:
        raise InputError(
            "A store in a bucket cannot hold the event log. Name one with --events or "
            "NEARKIN_EVENTS: postgresql://USER:PASSWORD@HOST/DATABASE, or on one machine "
            "sqlite:///FILE."
        )
    return Sqlite((store / "events.sqlite").absolute())
