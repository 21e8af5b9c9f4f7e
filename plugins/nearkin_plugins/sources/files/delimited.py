"""Delimited text. It is read in bulk, unless its lines are too irregular for that."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa

from nearkin import InputError, ReadOptions
from nearkin_plugins.sources.files import plain_text, regular_text
from nearkin_plugins.sources.files.dialect import Dialect, find_dialect
from nearkin_plugins.sources.files.file import File
from nearkin_plugins.sources.files.header import SAMPLE_ROWS, Row, Start, find_start, is_noise
from nearkin_plugins.sources.tables.table import Table, Wanted, shown, stacked

_SAMPLE_CHARACTERS = 2**18
_BATCH_ROWS = 20_000


def open_table(file: File, options: ReadOptions) -> Table:
    lines = _top(file)
    dialect = find_dialect(lines, options)
    top = dialect.leading_rows(lines)
    start = find_start(file.origin, list(top.values()), options)
    if lines[0].startswith("%%MatrixMarket"):  # its first row gives the size of the matrix
        start = Start(start.row + 1, len(top[max(top)]), None)
    body = _Body(file, dialect, start, lines_above=[0, *top][start.row])
    sample = list(islice(body.rows(), min(SAMPLE_ROWS, len(top))))
    return Table(
        file.origin, start.names, body.fetch, bool(start.header), sample, dialect.separator
    )


def _top(file: File) -> list[str]:
    """Enough lines to show the layout, however long the opening comments are."""
    lines: list[str] = []
    rows = characters = 0
    for line in file.lines():
        if "\0" in line:
            raise file.not_text()
        lines.append(line)
        rows += line[0] not in "#%\n"
        characters += len(line)
        if rows == SAMPLE_ROWS or characters > _SAMPLE_CHARACTERS:
            break
    return lines


@dataclass(frozen=True)
class _Body:
    """The rows of a delimited file, below its header."""

    file: File
    dialect: Dialect
    start: Start
    lines_above: int

    def fetch(self, positions: Wanted) -> list[pa.ChunkedArray]:
        return self._in_bulk(positions) or self._line_by_line(positions)

    def _in_bulk(self, positions: Wanted) -> list[pa.ChunkedArray]:
        if (first := next(self.rows(), None)) is None:
            return []

        def whole(columns: list[pa.ChunkedArray], dialect: Dialect) -> bool:
            """Parsers count skipped lines in their own ways, and DuckDB drops a huge last row."""
            ends = {0: first, -1: self._last_row(dialect)} if columns else {}
            return bool(ends) and all(_is_row(columns, n, ends[n], positions) for n in ends)

        layout = self.lines_above, first, positions
        columns = plain_text.read(self.file, self.dialect.separator, *layout)
        if whole(columns, self.dialect):
            return columns
        for dialect in self.dialect.alternatives():
            if whole(columns := regular_text.read(self.file, dialect, *layout), dialect):
                return columns
        return []

    def _line_by_line(self, positions: Wanted) -> list[pa.ChunkedArray]:
        rows = self.rows()
        pieces: list[list[pa.Array]] = [[] for _ in positions]
        while batch := list(islice(rows, _BATCH_ROWS)):
            for column, position in zip(pieces, positions, strict=True):
                column.append(pa.array([row[position] for row in batch], pa.string()))
        return [stacked(column) for column in pieces]

    def rows(self) -> Iterator[Row]:
        """The rows one by one, past comments, padding and mixed line ends. Names a faulty line."""
        width, line = self.start.width, self.lines_above + 1
        try:
            for end, row in self.dialect.rows(islice(self.file.lines(), self.lines_above, None)):
                if not is_noise(row, width):
                    if len(row) < width or any(row[width:]):
                        raise self._uneven(line, row)
                    yield row[:width]
                line = self.lines_above + end + 1
        except csv.Error:
            raise InputError(
                f"Line {line:,} of {self.file.origin} opens a quote that is not closed. "
                'Close it, or write a quote inside a cell as "".'
            ) from None

    def _last_row(self, dialect: Dialect) -> Row:
        lines = self.file.last_lines()
        for count in range(1, min(len(lines), 50) + 1):  # a row may span lines
            rows = dialect.leading_rows(lines[-count:]).values()
            found = [row for row in rows if not is_noise(row, self.start.width)]
            if found and len(found[-1]) >= self.start.width:
                return found[-1]
        return []

    def _uneven(self, line: int, row: Row) -> InputError:
        lists = "If each line is a user followed by all their items, give --format adjacency. "
        return InputError(
            f"Line {line:,} of {self.file.origin} has {len(row)} "
            f"{'cell' if len(row) == 1 else 'cells'} where the table has {self.start.width}: "
            f"{shown(self.dialect.separator.join(row))}. {'' if self.start.header else lists}"
            "Mend or remove the line, or name another separator with --separator."
        )


def _is_row(columns: list[pa.ChunkedArray], place: int, row: Row, positions: Wanted) -> bool:
    """Whether the columns hold this row in this place, numbers aside."""
    if not row or not len(columns[0]):
        return False
    cells = zip((column[place].as_py() for column in columns), positions, strict=True)
    return all(
        positions[n] or str("" if cell is None else cell).strip() == row[n] for cell, n in cells
    )
