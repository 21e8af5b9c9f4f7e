"""The event log's PostgreSQL backend. It keeps no session state, so it works behind a pooler."""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from nearkin.errors import InputError, StoreError
from nearkin.events import migration

_CONNECTION_TIMEOUTS = {
    "connect_timeout": "5",
    "tcp_user_timeout": "5000",
    # A client that awaits an answer sends nothing, so only keepalives find a server that is gone.
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "keepalives_count": "3",
}
_LOCK_TIMEOUT = "SET LOCAL lock_timeout = '3s'"
_IDLE_TIMEOUT = "SET LOCAL idle_in_transaction_session_timeout = '{}s'"
_SECONDS_OF_IDLENESS_IN_A_MIGRATION = 60
_SCHEMA_LOCK = int.from_bytes(b"nearkin")  # the key of the advisory lock for migrations
_UNTRANSLATABLE = "22P05"  # the SQLSTATE of a character that the database's encoding lacks


class Postgres:
    SNAPSHOT = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
    insert = staticmethod(postgresql.insert)

    def __init__(self, url: str) -> None:
        self._engine = _engine(url)
        self._has_tables = False
        self.name = str(self._engine.url.set(query={}))  # without the password

    def exists(self) -> bool:
        return True

    @contextmanager
    def writing(self, idleness: int) -> Iterator[sa.Connection]:
        """A transaction with an idle timeout, so that a frozen replica cannot keep its locks.

        Otherwise it would hold them until TCP gives up.
        """
        with self.reading() as connection:
            connection.exec_driver_sql(_IDLE_TIMEOUT.format(idleness))
            yield connection

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        if not self._has_tables:
            self._migrate_if_needed()
        with self._engine.begin() as connection:
            connection.exec_driver_sql(_LOCK_TIMEOUT)
            yield connection

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.DBAPIError as error:
            self._has_tables = False  # the database may have been recreated
            if getattr(error.orig, "sqlstate", None) == _UNTRANSLATABLE:
                raise StoreError(
                    f"The event log {self.name} cannot store this text, as its database has "
                    "another encoding than UTF8. Move it to one created with ENCODING 'UTF8'."
                ) from error
            raise

    def scrub(self) -> None:
        """Deleted rows are left to PostgreSQL's vacuum."""

    def sweep(self, before: float) -> None:
        """Nothing to do: PostgreSQL's vacuum also clears the remains of deleted rows."""

    def close(self) -> None:
        self._engine.dispose()

    def _migrate_if_needed(self) -> None:
        with self._engine.begin() as connection:
            connection.exec_driver_sql(_LOCK_TIMEOUT)
            connection.exec_driver_sql(_IDLE_TIMEOUT.format(_SECONDS_OF_IDLENESS_IN_A_MIGRATION))
            if not migration.is_current(connection, self.name):
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_SCHEMA_LOCK)))
                migration.migrate(connection, self.name)
        self._has_tables = True


def _engine(text: str) -> sa.Engine:
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgres", "postgresql"):
        raise InputError(
            "The event log's URL must look like postgresql://USER:PASSWORD@HOST/DATABASE or "
            "sqlite:///FILE. Without one, the log is an SQLite file in the store."
        )
    try:
        return sa.create_engine(
            url.set(drivername="postgresql+psycopg", query=_CONNECTION_TIMEOUTS | dict(url.query)),
            connect_args={"client_encoding": "utf8", "prepare_threshold": None},
            isolation_level="READ COMMITTED",  # writers queue for the head, and must not fail there
            pool_pre_ping=True,
            hide_parameters=True,
        )
    except ImportError:
        raise InputError(
            "An event log in PostgreSQL needs psycopg. Run: pip install 'psycopg[binary]'"
        ) from None
