"""Reads a table or a query from any database that SQLAlchemy supports."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from nearkin import InputError, ReadOptions
from nearkin_plugins.sources.tables.input_table import (
    SAMPLE_ROWS,
    InputTable,
    Wanted,
    columns_of,
    sample_of,
)
from nearkin_plugins.sources.tables.source import TableSource

if TYPE_CHECKING:
    from sqlalchemy import URL, Connection

URL_START = re.compile(r"[A-Za-z][\w+.:-]+://")
_SECRET_PARAMETER = re.compile("pass|pwd|secret|token|key|odbc", re.IGNORECASE)
_UTC = "SET time_zone = '+00:00'"  # MySQL returns a TIMESTAMP naive, in the connection's zone
_FIRST_STATEMENTS = {"sqlite": "PRAGMA query_only = ON", "mysql": _UTC, "mariadb": _UTC}


class Databases(TableSource):
    """A URL such as `postgresql://host/shop`, with a table or a query. Nothing is committed."""

    name = "sql"

    def accepts(self, location: object) -> bool:
        start = URL_START.match(location) if isinstance(location, str) else None
        return start is not None and start[0].lower() != "s3://"

    @contextmanager
    def open(self, location: object, options: ReadOptions) -> Iterator[InputTable]:
        import sqlalchemy

        if options.table is not None and options.query is not None:
            raise InputError("--table and --query both say what to read. Give one of them.")
        url = _parse_url(str(location))
        # The query string is left out too, since drivers take passwords there.
        origin = str(
            url.create(url.drivername, url.username, None, url.host, url.port, url.database)
        )
        try:
            with _connect(url) as connection:
                if options.query is None:
                    yield _open_table(connection, origin, options.table)
                else:
                    yield _open_query(connection, origin, options.query)
        except sqlalchemy.exc.SQLAlchemyError as error:
            cause = _without_secrets(str(getattr(error, "orig", error)), url).partition("\n")[0]
            raise InputError(
                f"Cannot read {origin}: {cause.rstrip('.')}. "
                "Check the URL, and the table or the query."
            ) from None


def _parse_url(text: str) -> URL:
    import sqlalchemy

    malformed = InputError(
        "The database URL is malformed. Write it as postgresql://user:password@host/database, "
        "with %40 for any @ in the password."
    )
    try:
        url = sqlalchemy.make_url(text)
    except (sqlalchemy.exc.ArgumentError, ValueError):
        raise malformed from None
    # After a bare @ in a password, the rest of it would be shown as the host.
    if url.password is not None and "@" in f"{url.host}{url.database}":
        raise malformed
    if url.drivername in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    return url


def _connect(url: URL) -> Connection:
    import sqlalchemy

    sqlite = url.get_backend_name() == "sqlite"
    if sqlite and "uri" not in url.query and not Path(url.database or "").is_file():
        raise InputError(  # connecting would create it
            f"There is no SQLite file {url.database}. An absolute path follows four slashes."
        )
    try:
        database = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    except sqlalchemy.exc.NoSuchModuleError:
        raise InputError(
            f"Nothing installed reads {url.drivername}:// URLs. Download the data and give its "
            "path, or install a SQLAlchemy dialect or a source plugin for them."
        ) from None
    except ImportError as error:
        package = "'nearkin[postgres]'" if error.name == "psycopg" else error.name
        raise InputError(
            f"The driver for {url.drivername} is not installed. Install {package}."
        ) from None
    connection = database.connect()
    if statement := _FIRST_STATEMENTS.get(url.get_backend_name()):
        connection.exec_driver_sql(statement)
    if url.get_driver_name() == "psycopg":
        _read_unset_times_as_null(connection.connection.adapters)
    return connection.execution_options(yield_per=50_000, postgresql_readonly=True)


def _open_table(connection: Connection, origin: str, name: str | None) -> InputTable:
    import sqlalchemy

    inspector = sqlalchemy.inspect(connection.engine)
    known = sorted(inspector.get_table_names() + inspector.get_view_names())
    if name is None and len(known) == 1:
        name = known[0]
    schema = ""
    table_name = name or ""
    if name not in known:  # it may be `schema.table`
        schema, _, table_name = table_name.rpartition(".")
    if not table_name or not inspector.has_table(table_name, schema or None):
        problem = f"no table {name}" if name else f"{len(known)} tables"
        raise InputError(
            f"{origin} has {problem}. "
            f"Name one with --table (--items-table for items), or give --query. "
            f"Its tables are: {', '.join(known) or 'none'}."
        )
    names = [column["name"] for column in inspector.get_columns(table_name, schema or None)]

    def fetch(positions: Wanted) -> list[pa.ChunkedArray]:
        columns: list[Any] = [sqlalchemy.column(names[position]) for position in positions]
        table = sqlalchemy.table(table_name, *columns, schema=schema or None)
        return columns_of(origin, connection.execute(table.select()), range(len(columns)))

    return InputTable(f"{origin} (table {name})", names, fetch)


def _open_query(connection: Connection, origin: str, query: str) -> InputTable:
    # Without parameters, the driver leaves a % or a : in the query alone.
    result = connection.exec_driver_sql(query, execution_options={"no_parameters": True})
    names = list(result.keys())
    top = result.fetchmany(SAMPLE_ROWS)
    fetch = partial(columns_of, origin, chain(top, result))
    return InputTable(f"{origin} (query)", names, fetch, sample=sample_of(zip(*top, strict=True)))


def _read_unset_times_as_null(adapters: Any) -> None:
    """Make psycopg load `infinity` and dates in the year 1 as null.

    By default psycopg raises an error for `infinity`, and for a year 1 that a time zone shifts to
    BC.
    """
    from psycopg.types import datetime

    class Lenient:
        def load(self, data: bytes) -> Any:
            is_unset = bytes(data).startswith((b"infinity", b"-infinity", b"0001-"))
            return None if is_unset else super().load(data)  # type: ignore[misc]

    for kind in ("Date", "Timestamp", "Timestamptz"):
        loader = type(kind, (Lenient, getattr(datetime, f"{kind}Loader")), {})
        adapters.register_loader(kind.lower(), loader)


def _without_secrets(message: str, url: URL) -> str:
    """A driver's message with the URL's password and secret parameters masked."""
    secrets = [url.password]
    for parameter, values in url.normalized_query.items():
        if _SECRET_PARAMETER.search(parameter):
            secrets += values
    for secret in filter(None, secrets):
        message = message.replace(secret, "***")
    return message
