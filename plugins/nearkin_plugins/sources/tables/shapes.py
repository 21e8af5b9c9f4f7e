"""Reshapes wide matrices and list columns into long tables, with a row for each event or item.

A matrix has a row for each user and a column for each item. A list column, as JSON and Parquet
have, holds an order's items or a product's variants in one cell.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin import InputError, ReadOptions, Rows
from nearkin_plugins.sources.tables import names, numbers, roles
from nearkin_plugins.sources.tables.arrays import is_text, stacked
from nearkin_plugins.sources.tables.input_table import Column, InputTable


def of_matrix(table: InputTable, options: ReadOptions) -> InputTable:
    """Unpivot a user-item matrix to (user, item, weight). Without a user column, number rows."""
    if len(set(table.names)) < len(table.names):
        raise InputError(
            f"Names of items repeat in {table.origin}. Mend them, or give --no-header."
        )
    columns = table.read(dict.fromkeys(range(len(table.names)), False))
    user_column = _user_column(table, columns, options)
    if user_column is None:
        row_users = pa.array(np.arange(1, len(columns[0].values) + 1))
    else:
        row_users = columns.pop(user_column).values
    pieces: dict[str, list[pa.Array]] = {"user": [], "item": [], "weight": []}
    point_is_decimal = table.point_is_decimal(options.decimal)
    for column in columns:
        weights = numbers.weights(_ticks_as_numbers(column), options.decimal, point_is_decimal)
        rows = np.flatnonzero(np.nan_to_num(weights))
        pieces["user"].append(row_users.take(rows))
        pieces["item"].append(pa.repeat(column.name, len(rows)))
        pieces["weight"].append(pa.array(weights[rows]))
    data = pa.table({role: stacked(arrays) for role, arrays in pieces.items()})
    return InputTable.of(table.origin, data)


def _user_column(table: InputTable, columns: list[Column], options: ReadOptions) -> int | None:
    """The position of a matrix's column of users: the named one, the first, or one by its name."""
    if options.user == roles.NONE:
        return None
    if options.user is not None:
        return roles.locate(table, options.user, "user")
    for position in (0, *names.candidates("user", table.names)):
        if not _is_item(columns[position]):
            return position
    return None


def _ticks_as_numbers(column: Column) -> Column:
    """Replace ticks such as `yes` and `x` with 1, and `no` with 0."""
    if not is_text(column.values.type):
        return column
    values = pc.replace_substring_regex(column.values, "(?i)^ *(yes|y|x) *$", "1")
    values = pc.replace_substring_regex(values, "(?i)^ *(no|n) *$", "0")
    return replace(column, values=values)


def _is_item(column: Column) -> bool:
    """Whether a column of a matrix holds the ratings or ticks of an item, and not user ids."""
    cells = column.cells()
    are_ratings = cells.matching(roles.MATRIX_CELL).all() and len(cells.texts) < len(column.values)
    return bool(are_ratings) and not names.is_known(column.name)


def unnested(table: InputTable, columns: list[Column]) -> list[Column]:
    """If the item column, `columns[1]`, holds lists, explode all list columns of its lengths."""
    lengths = _lengths(columns[1])
    if lengths is None or has_fields(columns[1], table.names):
        return columns
    return _explode(columns, lengths, lambda column: _has_lengths(column, lengths))


def with_a_row_for_each_entry(columns: list[Column], key: int) -> list[Column]:
    """Where the key is a list, such as `variants.sku`, each record of `variants` gets a row."""
    lengths = _lengths(columns[key])
    if lengths is None:
        return columns
    records = columns[key].name.partition(".")[0] + "."

    def is_sibling(column: Column) -> bool:
        is_field = column is columns[key] or column.name.startswith(records)
        return is_field and _has_lengths(column, lengths)

    return _explode(columns, lengths, is_sibling)


def has_fields(column: Column, all_names: Sequence[str]) -> bool:
    """Whether the column holds lists of records, whose fields are columns of their own."""
    return _is_list(column) and any(name.startswith(f"{column.name}.") for name in all_names)


def is_field_of_records(column: Column, all_names: Sequence[str]) -> bool:
    return _is_list(column) and any(column.name.startswith(f"{name}.") for name in all_names)


def _explode(
    columns: list[Column], lengths: Rows, has_entries: Callable[[Column], bool]
) -> list[Column]:
    """A row for each entry of lists of these lengths. The other columns repeat their values."""
    rows = np.repeat(np.arange(len(lengths)), np.maximum(lengths, 1))
    is_empty = lengths[rows] == 0  # an empty list keeps one row, whose entry is null
    entries = pa.array(np.cumsum(~is_empty) - 1, mask=is_empty)

    def explode(column: Column) -> pa.ChunkedArray:
        if has_entries(column):
            return pc.list_flatten(column.values).take(entries)
        return column.values.take(rows)

    return [replace(column, values=stacked([explode(column)])) for column in columns]


def _is_list(column: Column) -> bool:
    return isinstance(column.values.type, pa.ListType | pa.LargeListType)


def _lengths(column: Column) -> Rows | None:
    if not _is_list(column):
        return None
    return np.asarray(pc.list_value_length(column.values).fill_null(0))


def _has_lengths(column: Column, lengths: Rows) -> bool:
    actual = _lengths(column)
    return actual is not None and np.array_equal(actual, lengths)
