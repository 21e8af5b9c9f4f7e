"""Reads in-memory tables: pandas, Polars, Arrow, and Python dictionaries and lists."""

import sys
from collections.abc import Mapping, Sequence, Sized
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import pyarrow as pa

from nearkin import InputError, ReadOptions
from nearkin_plugins.sources.tables.arrays import array_of, as_text, flattened, stacked
from nearkin_plugins.sources.tables.input_table import InputTable, Wanted, sample_of
from nearkin_plugins.sources.tables.source import TableSource


def is_a(value: object, module: str, name: str) -> bool:
    """`isinstance` without an import: a library that is not loaded has made no objects."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


class Frames(TableSource):
    """Data frames, Arrow tables, dictionaries of columns, and lists of rows."""

    name = "frames"

    def accepts(self, location: object) -> bool:
        return (
            isinstance(location, Mapping | list | tuple)
            or hasattr(location, "__arrow_c_stream__")  # Arrow's protocol for any table
            or is_a(location, "pandas", "DataFrame")
            or is_a(location, "polars", "LazyFrame")
        )

    def open(self, location: Any, options: ReadOptions) -> AbstractContextManager[InputTable]:
        if is_a(location, "pandas", "DataFrame"):
            return nullcontext(_of_pandas(location))
        if isinstance(location, Mapping):
            return nullcontext(_of_columns("the dictionary", [*location], [*location.values()]))
        if isinstance(location, list | tuple):
            return nullcontext(_of_rows(location))
        try:
            data = pa.table(
                location.collect() if is_a(location, "polars", "LazyFrame") else location
            )
        except pa.ArrowInvalid:
            raise InputError("That is one column. Give a table of users and items.") from None
        return nullcontext(InputTable.of("the table", flattened(data)))


def _of_pandas(frame: Any) -> InputTable:
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    columns = [frame.iloc[:, position] for position in range(frame.shape[1])]
    columns += [frame.index.get_level_values(name) for name in levels]
    return _of_columns("the data frame", [*frame.columns, *levels], columns)


def _of_rows(rows: Sequence[Any]) -> InputTable:
    if all(isinstance(row, Mapping) for row in rows):
        keys = list(dict.fromkeys(key for row in rows for key in row)) or ["user", "item"]
        return _of_columns("the list", keys, [[row.get(key) for row in rows] for key in keys])
    if not all(isinstance(row, list | tuple) and len(row) == len(rows[0]) for row in rows):
        raise InputError(
            "The list's entries are not rows of one length. Give (user, item) for each event, "
            "or, to read several files, their folder or a pattern such as logs/*.csv."
        )
    labels = getattr(rows[0], "_fields", range(len(rows[0])))  # a named tuple has `_fields`
    return _of_columns("the list", list(labels), list(zip(*rows, strict=True)))


def _of_columns(origin: str, labels: list[Any], columns: list[Any]) -> InputTable:
    """Wrap in-memory columns. Only requested columns are converted, so others may hold anything."""
    are_columns = all(
        isinstance(column, Sized) and not isinstance(column, str) for column in columns
    )
    if not are_columns or len(set(map(len, columns))) > 1:
        raise InputError(
            f"The values of {origin} are not columns of one length. "
            'Give {"user": [...], "item": [...]}, with one entry for each event.'
        )

    def fetch(positions: Wanted) -> list[pa.ChunkedArray]:
        return [stacked([array_of(columns[position])]) for position in positions]

    if labels != list(range(len(labels))):
        return InputTable(
            origin, [str(label) for label in labels], fetch, sample=sample_of(columns)
        )
    # The labels 0, 1, 2 are no header, so the columns are known by their positions from 1.
    names = [str(label + 1) for label in labels]
    sample = list(zip(*map(_first_texts, columns), strict=True))
    return InputTable(origin, names, fetch, has_header=False, sample=sample)


def _first_texts(column: Any) -> list[str]:
    texts = as_text(stacked([array_of(column[:20])]))
    return list(texts.fill_null("").to_pylist())
