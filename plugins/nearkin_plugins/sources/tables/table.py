"""What every built-in source opens, and the columns that are read from it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from nearkin import InputError
from nearkin_plugins.sources import limits

# Columns by position. True lets a reader parse the column as numbers, where that is faster.
Wanted: TypeAlias = Mapping[int, bool]


@dataclass(frozen=True)
class Table:
    """An open table, of which only the columns that matter get read."""

    origin: str
    names: Sequence[str]  # "1", "2" and so on where there is no header
    fetch: Callable[[Wanted], Sequence[pa.ChunkedArray]]  # called once
    headed: bool = True
    sample: Sequence[Sequence[str]] = ()  # the first rows of text
    separator: str | None = None
    nodes: tuple[pa.Array, pa.Array] | None = None  # users and items, with or without an event
    size: int = 0  # about how many rows it has, where that is known before they are read
    partial: Collection[str] = ()  # the names that some of its parts lack

    def __post_init__(self) -> None:
        if len(self.names) > limits.COLUMNS:
            raise InputError(
                f"{self.origin} has {len(self.names):,} columns, and the limit is "
                f"{limits.COLUMNS:,}. Give one row for each event, with its user and its item."
            )

    @classmethod
    def of(cls, origin: str, data: pa.Table, **details: Any) -> "Table":
        """A table that is already in memory."""
        return cls(origin, data.column_names, lambda wanted: [data[n] for n in wanted], **details)

    def read(self, positions: Wanted) -> list["Column"]:
        return [
            Column(self.origin, self.names[position], _decoded(values))
            for position, values in zip(positions, self.fetch(positions), strict=True)
        ]

    def listing(self) -> str:
        """A sentence from which a user can pick a column."""
        if self.headed or not self.sample:
            opening, cells = "Its columns are", [shown(name) or '""' for name in self.names]
        else:
            opening = "It has no header, and its first row is"
            cells = [f"{n}: {shown(cell)}" for n, cell in enumerate(self.sample[0], 1)]
        return f"{opening} {', '.join(cells[:60])}{', ...' if cells[60:] else ''}."


@dataclass(frozen=True)
class Column:
    """A column's values, and what an error needs to point at one of them."""

    origin: str
    name: str
    values: pa.ChunkedArray

    def refusal(self, row: int, problem: str) -> InputError:
        value = shown(str(as_text(self.values[row : row + 1])[0]))
        return InputError(
            f'{self.origin} has "{value}" in row {row + 1:,} of the column {shown(self.name)}, '
            f"which {problem}"
        )

    def text(self) -> pa.ChunkedArray:
        if pa.types.is_nested(self.values.type):
            raise InputError(
                f"The column {shown(self.name)} of {self.origin} holds lists or records. "
                "Give one row for each event, with one value in each cell."
            )
        return as_text(self.values)


def shown(text: str) -> str:
    """A user's text, short and printable enough for a message."""
    printable = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[:60])
    return printable + "..." * (len(text) > 60)


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def as_text(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Values of any flat type as text. A whole number has no decimals, and NaN is null."""
    if is_text(values.type):
        return values
    if pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_nan(values), None, values)
        whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**62))
        digits = pc.if_else(whole, values, None).cast(pa.int64()).cast(pa.large_string())
        return pc.coalesce(digits, values.cast(pa.large_string()))
    if not isinstance(values.type, pa.BaseExtensionType):
        try:
            return values.cast(pa.large_string())
        except pa.ArrowException:
            pass
    return pa.chunked_array([_spelled(values.to_pylist())])


def array_of(values: Any) -> pa.Array:
    """Python values as an array of their one type, or as text if they have several."""
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        return _spelled(values)


def stacked(pieces: Sequence[pa.Array | pa.ChunkedArray]) -> pa.ChunkedArray:
    """One column from pieces, as text if their types differ."""
    columns = [_decoded(pa.chunked_array([p]) if isinstance(p, pa.Array) else p) for p in pieces]
    kinds = {column.type for column in columns} - {pa.null()}
    if len(kinds) != 1:
        columns, kinds = [as_text(column) for column in columns], {pa.large_string()}
    kind = kinds.pop()
    return pa.chunked_array([c for column in columns for c in column.cast(kind).chunks], kind)


def _spelled(values: Any) -> pa.Array:
    def spell(value: object) -> str | None:
        if value is None or str(value) in ("nan", "<NA>", "NaT"):
            return value if isinstance(value, str) else None
        if isinstance(value, float) and value.is_integer():
            return str(int(value))
        return value.hex() if isinstance(value, bytes) else str(value)

    return pa.array([spell(value) for value in values], pa.large_string())


def _decoded(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """The column in a plain layout, which all of Arrow's functions take."""
    kind = values.type
    if pa.types.is_dictionary(kind):
        chunks = [(_decoded(pa.chunked_array([c.dictionary])), c.indices) for c in values.chunks]
        return stacked([dictionary.take(indices) for dictionary, indices in chunks])
    if pa.types.is_string_view(kind) or pa.types.is_null(kind):
        return values.cast(pa.large_string())
    return values.cast(pa.float32()) if pa.types.is_float16(kind) else values
