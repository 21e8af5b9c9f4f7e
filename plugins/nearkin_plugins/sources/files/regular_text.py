"""Delimited text whose every line keeps to one dialect, which DuckDB can parse."""

import pyarrow as pa

from nearkin_plugins.sources import engine
from nearkin_plugins.sources.files.dialect import QUOTED, Dialect
from nearkin_plugins.sources.files.file import File
from nearkin_plugins.sources.files.header import Row
from nearkin_plugins.sources.tables.table import Wanted


def read(
    file: File, dialect: Dialect, skip: int, first: Row, wanted: Wanted
) -> list[pa.ChunkedArray]:
    """The columns below the first `skip` lines, or nothing if a line is irregular."""
    import duckdb

    cells = [f"c{n}" for n in range(len(first))]
    quote = '"' if dialect.escape else ""
    # Blanks and the marks of comments sort below &, so most rows need no closer look.
    query = f"""
        SELECT {", ".join(_unquoted(cells[n], dialect) for n in wanted)}
        FROM read_csv(
            {file.for_duckdb()}, auto_detect = false, header = false, skip = {skip},
            columns = {dict.fromkeys(cells, "VARCHAR")},
            delim = {engine.literal(dialect.separator)},
            quote = '{quote}', escape = '{dialect.escape or ""}'
        )
        WHERE CASE
            WHEN c0 >= '&' THEN true
            ELSE trim(concat({", ".join(cells)})) != ''
                AND NOT regexp_matches(concat(c0), '^ *[#%]( |$)')
        END
    """
    try:
        with engine.connect() as database:
            return list(database.sql(query).to_arrow_table().columns)
    except duckdb.Error:
        return []


def _unquoted(cell: str, dialect: Dialect) -> str:
    """SQL for a cell without the quotes that DuckDB leaves: all of them, or those after padding."""
    suspect = f"{cell} < '!'" if dialect.escape else f"{cell} < '#'"
    quoted = engine.literal(f"^ *{QUOTED.pattern} *$")
    return f"""
        CASE WHEN {suspect} AND regexp_matches({cell}, {quoted})
        THEN replace(regexp_extract({cell}, {quoted}, 1), '""', '"') ELSE {cell} END
    """
