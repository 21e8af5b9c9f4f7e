"""Where the log lives: an SQLite file in the store, or PostgreSQL for several machines."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from nearkin.errors import UnavailableError
from nearkin.events.postgres import Postgres
from nearkin.events.sqlite import Sqlite


class Database:
    """Nothing is opened until it is used, and only a write creates the SQLite file."""

    def __init__(self, store: Path, url: str | None = None) -> None:
        self._kind = Postgres(url) if url else Sqlite((store / "events.sqlite").absolute())
        self.name, self.close = self._kind.name, self._kind.close
        self.insert = self._kind.insert  # one that can say what to do on a conflict
        self.scrub = self._kind.scrub

    @property
    def exists(self) -> bool:
        with self.explaining():
            return self._kind.exists()

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        """What is done inside is durable once it ends, or else not done at all."""
        with self.explaining(), self._kind.transaction() as connection:
            yield connection

    @contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        """A transaction whose reads all see the same moment."""
        with self.transaction() as connection:
            connection.exec_driver_sql(self._kind.SNAPSHOT)
            yield connection

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Puts a failure inside down to this database."""
        try:
            with self._kind.explaining():
                yield
        except (sa.exc.DBAPIError, sa.exc.TimeoutError, OSError) as error:
            cause = getattr(error, "orig", None) or getattr(error, "strerror", None) or error
            cause = str(cause).strip().partition("\n")[0]
            raise UnavailableError(
                f"The event log {self.name} cannot be used: {cause}. Check it, and try again."
            ) from error
