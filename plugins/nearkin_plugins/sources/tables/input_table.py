"""`InputTable`, the form in which every built-in source hands over its data.

A table knows its column names and first rows, from which the roles of the columns are guessed. Only
the columns that are then asked for are read in full.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeAlias

import pyarrow as pa

from nearkin import Cells, InputError
from nearkin_plugins.sources import limits
from nearkin_plugins.sources.tables.arrays import (
    array_of,
    as_text,
    stacked,
    value_as_text,
    with_plain_type,
)

# Columns by position. True lets a reader parse the column as numbers, where that is faster.
Wanted: TypeAlias = Mapping[int, bool]

SAMPLE_ROWS = 200
_MAX_LISTED_COLUMNS = 60
_MAX_QUOTED_CHARACTERS = 60
_BATCH_ROWS = 50_000


@dataclass(frozen=True)
class InputTable:
    """An open table. Only the requested columns are read."""

    origin: str
    names: Sequence[str]  # "1", "2" and so on where there is no header
    fetch: Callable[[Wanted], Sequence[pa.ChunkedArray]]  # called once
    has_header: bool = True
    sample: Sequence[Sequence[str]] = ()  # the first rows of text
    separator: str | None = None
    nodes: tuple[pa.Array, pa.Array] | None = None  # users and items, with or without an event
    size: int = 0  # the estimated number of rows, or 0 if unknown
    partial: Collection[str] = ()  # the columns that some of the table's files lack
    partitions: Collection[str] = ()  # the trailing columns, taken from `key=value` folders
    wrapper: str = ""  # the key of a JSON document under which the rows lie

    def __post_init__(self) -> None:
        if len(self.names) > limits.COLUMNS:
            raise InputError(
                f"{self.origin} has {len(self.names):,} columns, and the limit is "
                f"{limits.COLUMNS:,}. Give one row for each event, with its user and its item."
            )

    @classmethod
    def of(cls, origin: str, data: pa.Table, **details: Any) -> "InputTable":
        """A table that is already in memory."""
        details.setdefault("sample", sample_of_arrow(data))
        return cls(origin, data.column_names, lambda wanted: [data[n] for n in wanted], **details)

    def read(self, positions: Wanted) -> list["Column"]:
        return [
            Column(self.origin, self.names[position], with_plain_type(values))
            for position, values in zip(positions, self.fetch(positions), strict=True)
        ]

    def point_is_decimal(self, decimal: str | None) -> bool:
        """Whether 1.200 is surely 1.2. `decimal` is the decimal mark that the user named, if any.

        Where semicolons separate the cells, 1.200 may well be twelve hundred.
        """
        return decimal == "." if decimal else self.separator != ";"

    def names_except(self, positions: Collection[int]) -> list[str]:
        """The column names with "" at these positions, so that a search by name passes them by."""
        return ["" if position in positions else name for position, name in enumerate(self.names)]

    def sampled_cells(self, position: int) -> list[str]:
        """A column's non-empty cells in the sample of first rows."""
        return [row[position] for row in self.sample if position < len(row) and row[position]]

    def describe_columns(self) -> str:
        """A sentence that lists the columns, for error messages."""
        if self.has_header or not self.sample:
            opening = "Its columns are"
            cells = [brief(name) or '""' for name in self.names]
        else:
            opening = "It has no header, and its first row is"
            cells = [f"{n}: {brief(cell)}" for n, cell in enumerate(self.sample[0], 1)]
        if len(cells) > _MAX_LISTED_COLUMNS:
            cells = [*cells[:_MAX_LISTED_COLUMNS], "..."]
        return f"{opening} {', '.join(cells)}."


@dataclass(frozen=True)
class Column:
    """A column's values, and what an error needs to point at one of them."""

    origin: str
    name: str
    values: pa.ChunkedArray

    def error_at(self, row: int, problem: str) -> InputError:
        """An error that quotes the cell in this row. `problem` completes "..., which"."""
        value = brief(str(as_text(self.values[row : row + 1])[0]))
        return InputError(
            f'{self.origin} has "{value}" in row {row + 1:,} of the column {brief(self.name)}, '
            f"which {problem}"
        )

    def text(self) -> pa.ChunkedArray:
        if self.is_nested:
            raise InputError(
                f"The column {brief(self.name)} of {self.origin} holds lists or records. "
                "Give one row for each event, with one value in each cell."
            )
        return as_text(self.values)

    def list_cells(self) -> pa.ChunkedArray:
        """The column as lists of text if the table stores real lists, and otherwise as text."""
        kind = self.values.type
        is_list = isinstance(kind, pa.ListType | pa.LargeListType)
        if is_list and not pa.types.is_nested(kind.value_type):
            return self.values.cast(pa.large_list(pa.large_string()))
        return self.text().cast(pa.large_string())

    @property
    def is_nested(self) -> bool:
        return bool(pa.types.is_nested(self.values.type))

    def cells(self) -> Cells:
        return Cells.of(self.text())


def brief(text: str) -> str:
    """A user's text, short and printable enough for a message."""
    start = text[:_MAX_QUOTED_CHARACTERS]
    printable = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in start)
    return printable if start == text else f"{printable}..."


def sample_of(columns: Iterable[Iterable[object]]) -> list[tuple[str, ...]]:
    """The first rows as text."""
    texts = [
        [value_as_text(value) or "" for value in islice(column, SAMPLE_ROWS)] for column in columns
    ]
    return list(zip(*texts, strict=True))


def sample_of_arrow(data: pa.Table) -> list[tuple[str, ...]]:
    """The first rows of an Arrow table as text. Nested or unconvertible columns are blank."""

    def cells(column: pa.ChunkedArray) -> list[str]:
        with suppress(pa.ArrowException, ValueError, OverflowError):
            if not pa.types.is_nested(column.type):
                return list(as_text(with_plain_type(column)).to_pylist())
        return [""] * len(column)

    return sample_of(map(cells, data[:SAMPLE_ROWS].columns))


def columns_of(
    origin: str, rows: Iterable[Sequence[Any]], positions: Collection[int]
) -> list[pa.ChunkedArray]:
    """Collect the columns at `positions` from a stream of rows, checking memory at each batch."""
    pieces: dict[int, list[pa.Array]] = {position: [] for position in positions}
    rest = iter(rows)
    count = 0
    while batch := list(islice(rest, _BATCH_ROWS)):
        count += len(batch)
        limits.require_memory_for_rows(origin, count)
        for position, column in pieces.items():
            column.append(array_of([row[position] for row in batch]))
    return [stacked(column) for column in pieces.values()]
