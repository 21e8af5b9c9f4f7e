"""Reads CSV, TSV and other delimited text as a table.

Arrow reads the file in blocks, which is fast. If Arrow refuses it, it is read row by row, which can
skip a comment and name a faulty line.
"""

import csv
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import pyarrow as pa

from nearkin import InputError, ReadOptions
from nearkin_plugins.sources.files import blocks
from nearkin_plugins.sources.files.dialect import Dialect, find_dialect
from nearkin_plugins.sources.files.file import File
from nearkin_plugins.sources.files.header import Row, TableStart, find_start, is_blank_or_comment
from nearkin_plugins.sources.tables.input_table import (
    SAMPLE_ROWS,
    InputTable,
    Wanted,
    brief,
    columns_of,
)


def open_table(file: File, options: ReadOptions) -> InputTable:
    """Guess the dialect and the header from the first lines. Columns are read on demand."""
    lines = file.top(SAMPLE_ROWS)
    dialect = find_dialect(lines, options)
    top = dialect.leading_rows(lines)
    start = find_start(file.origin, list(top.values()), options)
    if lines[0].startswith("%%MatrixMarket"):  # its first row gives the size of the matrix
        start = TableStart(start.row + 1, len(top[max(top)]), None)
    # A row may span several lines. The keys of `top` are the lines on which its rows end.
    lines_above = [0, *top][start.row]
    sample = list(
        islice(_rows(file, dialect, lines_above, start.width), min(SAMPLE_ROWS, len(top)))
    )

    def fetch(positions: Wanted) -> list[pa.ChunkedArray]:
        # The first lines may not show how a quote is escaped inside a cell, so try each way.
        escapes = list(dict.fromkeys([dialect.escape, '"', "\\"])) if sample else []
        for escape in escapes:
            with suppress(pa.ArrowInvalid):  # `_rows` will skip the bad line, or report it
                quoting = Dialect(dialect.separator, escape)
                return blocks.read(file, quoting, lines_above, sample[0], positions)
        return columns_of(file.origin, _rows(file, dialect, lines_above, start.width), positions)

    return InputTable(
        file.origin, start.names, fetch, bool(start.header), sample, dialect.separator
    )


def _rows(file: File, dialect: Dialect, lines_above: int, width: int) -> Iterator[Row]:
    """The rows after the first `lines_above` lines, without comments and padding.

    A row of the wrong width, or an unclosed quote, raises an error that names its line.
    """
    line = lines_above + 1
    try:
        for end, row in dialect.rows(islice(file.lines(), lines_above, None)):
            if not is_blank_or_comment(row, width):
                if len(row) < width or any(row[width:]):
                    raise InputError(
                        f"Line {line:,} of {file.origin} has {len(row)} "
                        f"{'cell' if len(row) == 1 else 'cells'} where the table has {width}: "
                        f"{brief(dialect.separator.join(row))}. "
                        "Mend or remove the line, or name another separator with --separator."
                    )
                yield row[:width]
            line = lines_above + end + 1
    except csv.Error:
        raise InputError(
            f"Line {line:,} of {file.origin} opens a quote that is not closed. "
            'Close it, or write a quote inside a cell as "".'
        ) from None
