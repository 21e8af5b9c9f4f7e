"""Delimited text. DuckDB reads it, unless its lines are too irregular for that."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa

from nearkin import InputError, ReadOptions
from nearkin_plugins.sources import engine
from nearkin_plugins.sources.files.dialect import QUOTED, Dialect, find_dialect
from nearkin_plugins.sources.files.file import File
from nearkin_plugins.sources.files.header import SAMPLE_ROWS, Row, Start, find_start, is_noise
from nearkin_plugins.sources.tables.table import Table, shown, stacked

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

    def fetch(self, positions: Sequence[int]) -> list[pa.ChunkedArray]:
        for dialect in self.dialect.alternatives():
            columns = self._by_duckdb(dialect, positions)
            if columns and self._has_both_ends(columns, dialect, positions):
                return columns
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

    def _by_duckdb(self, dialect: Dialect, positions: Sequence[int]) -> list[pa.ChunkedArray]:
        """The columns, or nothing unless every line fits the dialect strictly."""
        import duckdb

        cells = [f"c{position}" for position in range(self.start.width)]
        quote = '"' if dialect.escape else ""
        query = f"""
            SELECT {", ".join(_unquoted(cells[n], dialect) for n in positions)}
            FROM read_csv(
                {self.file.for_duckdb()}, auto_detect = false, header = false,
                skip = {self.lines_above}, columns = {dict.fromkeys(cells, "VARCHAR")},
                delim = {engine.literal(dialect.separator)},
                quote = '{quote}', escape = '{dialect.escape or ""}'
            )
            WHERE CASE
                WHEN c0 >= '&' THEN true  -- most rows, since blanks and comment marks sort lower
                ELSE trim(concat({", ".join(cells)})) != ''
                    AND NOT regexp_matches(coalesce(c0, ''), '^ *[#%]( |$)')
            END
        """
        try:
            with engine.connect() as database:
                return list(database.sql(query).to_arrow_table().columns)
        except duckdb.Error:
            return []

    def _has_both_ends(
        self, columns: list[pa.ChunkedArray], dialect: Dialect, positions: Sequence[int]
    ) -> bool:
        """DuckDB counts skipped lines in its own way, and drops a huge last row without a word."""
        ends = [next(self.rows(), []), self._last_row(dialect)]
        if not len(columns[0]) or any(len(row) < self.start.width for row in ends):
            return False
        read = [[(column[end].as_py() or "").strip() for column in columns] for end in (0, -1)]
        return read == [[row[position] for position in positions] for row in ends]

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


def _unquoted(cell: str, dialect: Dialect) -> str:
    """SQL for a cell without the quotes that DuckDB leaves: all of them, or those after padding."""
    suspect = f"{cell} ^@ ' '" if dialect.escape else f"{cell} < '#'"
    quoted = engine.literal(f"^ *{QUOTED.pattern} *$")
    return f"""
        CASE WHEN {suspect} AND regexp_matches({cell}, {quoted})
        THEN replace(regexp_extract({cell}, {quoted}, 1), '""', '"') ELSE {cell} END
    """
