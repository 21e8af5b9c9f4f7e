"""Opens the in-memory DuckDB database that parses JSON and times, and quotes SQL literals."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pyarrow as pa

if TYPE_CHECKING:
    import duckdb


def connect() -> duckdb.DuckDBPyConnection:
    """A database in memory that downloads nothing, and takes times without a zone as UTC."""
    import duckdb

    database = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": "",
            "threads": pa.cpu_count(),
        }
    )
    database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return database


def literal(text: str) -> str:
    """Text as a SQL constant."""
    return "'" + text.replace("'", "''") + "'"
