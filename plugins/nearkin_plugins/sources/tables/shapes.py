"""Tables that hold many events in a row."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin import InputError, ReadOptions, Rows
from nearkin_plugins.sources.tables import names, numbers, roles
from nearkin_plugins.sources.tables.table import Column, Table, is_text, stacked


def of_matrix(table: Table, options: ReadOptions) -> Table:
    """From a column for each item. Without a column of users, the rows are numbered."""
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
    return Table.of(table.origin, pa.table(data, ["user", "item", "weight"]))


def _ticked(column: Column) -> Column:
    for tick, weight in ("yes|y|x", "1"), ("no|n", "0"):
        if is_text(column.values.type):
            values = pc.replace_substring_regex(column.values, f"(?i)^ *({tick}) *$", weight)
            column = replace(column, values=values)
    return column


def _is_item(column: Column) -> bool:
    cells = numbers.distinct(column)[0]
    are_marks = numbers.matching(cells, roles.MARK).all() and len(cells) < len(column.values)
    return bool(are_marks) and not names.is_known(column.name)


def unnested(table: Table, columns: list[Column]) -> list[Column]:
    """With a row for each entry, where the second column, the item, holds lists of values."""
    has_fields = any(name.startswith(f"{columns[1].name}.") for name in table.names)
    if has_fields or (lengths := _lengths(columns[1])) is None:
        return columns
    rows = np.repeat(np.arange(len(lengths)), np.maximum(lengths, 1))  # an empty list has no item
    records = pa.array(np.cumsum(lengths[rows] > 0) - 1, mask=lengths[rows] == 0)

    def spread(column: Column) -> pa.ChunkedArray:
        if (own := _lengths(column)) is not None and (own == lengths).all():
            return pc.list_flatten(column.values).take(records)
        return column.values.take(rows)

    return [replace(column, values=stacked([spread(column)])) for column in columns]


def _lengths(column: Column) -> Rows | None:
    is_list = isinstance(column.values.type, pa.ListType | pa.LargeListType)
    return np.asarray(pc.list_value_length(column.values).fill_null(0)) if is_list else None
