"""Reshapes wide matrices and list columns into long tables, with a row for each event or item."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin import InputError, ReadOptions, Rows
from nearkin_plugins.sources.tables import names, numbers, roles
from nearkin_plugins.sources.tables.input_table import Column, InputTable, is_text, stacked


def of_matrix(table: InputTable, options: ReadOptions) -> InputTable:
    """Unpivot a user-item matrix to (user, item, weight). Without a user column, number rows."""
    if len(set(table.names)) < len(table.names):
        raise InputError(
            f"Names of items repeat in {table.origin}. Mend them, or give --no-header."
        )
    columns = table.read(dict.fromkeys(range(len(table.names)), False))
    users = pa.array(np.arange(1, len(columns[0].values) + 1))
    likely = (n for n in (0, *names.candidates("user", table.names)) if not _is_item(columns[n]))
    if options.user not in (None, roles.NONE):
        users = columns.pop(roles.locate(table, options.user, "user")).values
    elif options.user is None and (place := next(likely, None)) is not None:
        users = columns.pop(place).values
    pieces = []
    for column in columns:
        weights = numbers.weights(_ticked(column), options.decimal, table.separator != ";")
        rows = np.flatnonzero(np.nan_to_num(weights))
        pieces.append(
            (users.take(rows), pa.repeat(column.name, len(rows)), pa.array(weights[rows]))
        )
    data = [stacked([piece[n] for piece in pieces]) for n in range(3)]
    return InputTable.of(table.origin, pa.table(data, ["user", "item", "weight"]))


def _ticked(column: Column) -> Column:
    """Replace ticks such as `yes` and `x` with 1, and `no` with 0."""
    for tick, weight in ("yes|y|x", "1"), ("no|n", "0"):
        if is_text(column.values.type):
            values = pc.replace_substring_regex(column.values, f"(?i)^ *({tick}) *$", weight)
            column = replace(column, values=values)
    return column


def _is_item(column: Column) -> bool:
    cells = column.cells()
    are_marks = cells.matching(roles.MARK).all() and len(cells.texts) < len(column.values)
    return bool(are_marks) and not names.is_known(column.name)


def unnested(table: InputTable, columns: list[Column]) -> list[Column]:
    """If the item column, `columns[1]`, holds lists, explode all list columns of its lengths."""
    lengths = _lengths(columns[1])
    if lengths is None or has_fields(columns[1], table.names):
        return columns
    return _spread(columns, lengths, lambda column: _has_lengths(column, lengths))


def with_a_row_for_each_entry(columns: list[Column], key: int) -> list[Column]:
    """Where the key is a list, such as `variants.sku`, each record of `variants` gets a row."""
    lengths = _lengths(columns[key])
    if lengths is None:
        return columns
    records = columns[key].name.partition(".")[0] + "."

    def is_sibling(column: Column) -> bool:
        is_field = column is columns[key] or column.name.startswith(records)
        return is_field and _has_lengths(column, lengths)

    return _spread(columns, lengths, is_sibling)


def has_fields(column: Column, all_names: Sequence[str]) -> bool:
    """Whether the column holds lists of records, whose fields are columns of their own."""
    return _is_list(column) and any(name.startswith(f"{column.name}.") for name in all_names)


def is_field_of_records(column: Column, all_names: Sequence[str]) -> bool:
    return _is_list(column) and any(column.name.startswith(f"{name}.") for name in all_names)


def _spread(
    columns: list[Column], lengths: Rows, has_entries: Callable[[Column], bool]
) -> list[Column]:
    """A row for each entry of lists of these lengths. The other columns repeat their values."""
    rows = np.repeat(np.arange(len(lengths)), np.maximum(lengths, 1))  # an empty list has no item
    records = pa.array(np.cumsum(lengths[rows] > 0) - 1, mask=lengths[rows] == 0)

    def spread(column: Column) -> pa.ChunkedArray:
        if has_entries(column):
            return pc.list_flatten(column.values).take(records)
        return column.values.take(rows)

    return [replace(column, values=stacked([spread(column)])) for column in columns]


def _is_list(column: Column) -> bool:
    return isinstance(column.values.type, pa.ListType | pa.LargeListType)


def _lengths(column: Column) -> Rows | None:
    if not _is_list(column):
        return None
    return np.asarray(pc.list_value_length(column.values).fill_null(0))


def _has_lengths(column: Column, lengths: Rows) -> bool:
    own = _lengths(column)
    return own is not None and np.array_equal(own, lengths)
