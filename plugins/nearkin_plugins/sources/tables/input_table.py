"""`InputTable`, the lazily read table that every built-in source opens, and column helpers."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from nearkin import Cells, InputError
from nearkin_plugins.sources import limits

# Columns by position. True lets a reader parse the column as numbers, where that is faster.
Wanted: TypeAlias = Mapping[int, bool]

INEXACT = r"^-?\d\.\d{16}e\+\d\d$"
SAMPLE_ROWS = 200
_BATCH_ROWS = 50_000


@dataclass(frozen=True)
class InputTable:
    """An open table. Only the requested columns are read."""

    origin: str
    names: Sequence[str]  # "1", "2" and so on where there is no header
    fetch: Callable[[Wanted], Sequence[pa.ChunkedArray]]  # called once
    headed: bool = True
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
            Column(self.origin, self.names[position], _decoded(values))
            for position, values in zip(positions, self.fetch(positions), strict=True)
        ]

    def firsts(self, position: int) -> list[str]:
        """A column's non-empty cells in the sample of first rows."""
        return [row[position] for row in self.sample if position < len(row) and row[position]]

    def listing(self) -> str:
        """A sentence that lists the columns, for error messages."""
        if self.headed or not self.sample:
            opening = "Its columns are"
            cells = [brief(name) or '""' for name in self.names]
        else:
            opening = "It has no header, and its first row is"
            cells = [f"{n}: {brief(cell)}" for n, cell in enumerate(self.sample[0], 1)]
        return f"{opening} {', '.join(cells[:60])}{', ...' if cells[60:] else ''}."


@dataclass(frozen=True)
class Column:
    """A column's values, and what an error needs to point at one of them."""

    origin: str
    name: str
    values: pa.ChunkedArray

    def refusal(self, row: int, problem: str) -> InputError:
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
        """As lists of text where the table has real lists, and otherwise as text."""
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
    printable = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[:60])
    return printable + "..." * (len(text) > 60)


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def as_text(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Values of any flat type as text. A whole number has no decimals, and NaN is null."""
    if is_text(values.type):
        return values
    exact = 2.0 ** (24 if values.type == pa.float32() else 53)
    with suppress(pa.ArrowException):
        if pa.types.is_decimal(values.type):
            return values.cast(pa.decimal256(76, 0)).cast(pa.large_string())
        if not pa.types.is_floating(values.type):
            if not isinstance(values.type, pa.BaseExtensionType):
                return values.cast(pa.large_string())
        elif not pc.any(pc.greater(pc.abs(values), exact)).as_py():
            values = pc.if_else(pc.is_nan(values), None, values)
            whole = pc.if_else(pc.equal(pc.floor(values), values), values, None).cast(pa.int64())
            return pc.coalesce(whole.cast(pa.large_string()), values.cast(pa.large_string()))
    return pa.chunked_array([[spelled(v, exact) for v in values.to_pylist()]], pa.large_string())


def spelled(value: object, exact: float = 2.0**53) -> str | None:
    """One value as text. A whole float above `exact` is formatted so as to match `INEXACT`."""
    if value is None or str(value) in ("nan", "<NA>", "NaT"):
        return value if isinstance(value, str) else None
    if isinstance(value, float) and value.is_integer():
        return f"{value:.16e}" if abs(value) > exact else str(int(value))
    if isinstance(value, Decimal):
        return re.sub(r"\.0*$|(\.\d*[1-9])0+$", r"\1", f"{value:f}")
    return value.hex() if isinstance(value, bytes) else str(value)


def sample_of(columns: Iterable[Iterable[object]]) -> list[tuple[str, ...]]:
    """The first rows as text."""
    texts = [[spelled(value) or "" for value in islice(own, SAMPLE_ROWS)] for own in columns]
    return list(zip(*texts, strict=True))


def sample_of_arrow(data: pa.Table) -> list[tuple[str, ...]]:
    """The first rows of an Arrow table as text. Nested or unconvertible columns are blank."""

    def cells(column: pa.ChunkedArray) -> list[str]:
        with suppress(pa.ArrowException, ValueError, OverflowError):
            if not pa.types.is_nested(column.type):
                return list(as_text(_decoded(column)).to_pylist())
        return [""] * len(column)

    return sample_of(map(cells, data[:SAMPLE_ROWS].columns))


def array_of(values: Any) -> pa.Array:
    """Python values as an array of their one type, or as text if they have several."""
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        return pa.array(map(spelled, values), pa.large_string())


def stacked(pieces: Sequence[pa.Array | pa.ChunkedArray]) -> pa.ChunkedArray:
    """Concatenate the pieces into one column, as text if their types differ."""
    columns = [_decoded(pa.chunked_array([p]) if isinstance(p, pa.Array) else p) for p in pieces]
    kinds = {column.type for column in columns} - {pa.null()}
    if len(kinds) != 1:
        columns = [as_text(column) for column in columns]
        kinds = {pa.large_string()}
    kind = kinds.pop()
    return pa.chunked_array([c for column in columns for c in column.cast(kind).chunks], kind)


def columns_of(
    origin: str, rows: Iterable[Sequence[Any]], positions: Collection[int]
) -> list[pa.ChunkedArray]:
    """Collect the columns at `positions` from a stream of rows, checking memory at each batch."""
    pieces: dict[int, list[pa.Array]] = {position: [] for position in positions}
    rest = iter(rows)
    count = 0
    while batch := list(islice(rest, _BATCH_ROWS)):
        count += len(batch)
        limits.require_room(origin, count)
        for position, column in pieces.items():
            column.append(array_of([row[position] for row in batch]))
    return [stacked(column) for column in pieces.values()]


def flattened(data: pa.Table) -> pa.Table:
    """With the column `record.field` for each field of a record, or of a list of records."""
    data = data.flatten()
    for name, column in zip(data.column_names, data.columns, strict=True):
        is_list = pa.types.is_list(column.type) or pa.types.is_large_list(column.type)
        if is_list and pa.types.is_struct(column.type.value_type):
            lists = column.combine_chunks()
            for field, values in zip(lists.values.type, lists.values.flatten(), strict=True):
                inner = type(lists).from_arrays(lists.offsets, values)
                data = data.append_column(f"{name}.{field.name}", inner)
    return data


def _decoded(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Convert dictionary, string view, null and float16 columns to widely supported types."""
    kind = values.type
    if pa.types.is_dictionary(kind):
        chunks = [(_decoded(pa.chunked_array([c.dictionary])), c.indices) for c in values.chunks]
        return stacked([dictionary.take(indices) for dictionary, indices in chunks])
    if pa.types.is_string_view(kind) or pa.types.is_null(kind):
        return values.cast(pa.large_string())
    return values.cast(pa.float32()) if pa.types.is_float16(kind) else values
