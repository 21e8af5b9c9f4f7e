"""Reads a table of items or users, as a shop or a spreadsheet exports it, into a `Catalog`.

It finds the columns of the id and the title, drops rows such as totals and headings, and merges the
rows of one id. A variant, such as one size of a shirt, takes what it lacks from its product's row.
The other columns become attributes or vectors.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin import Catalog, Cells, Floats, InputError, Mask, ReadOptions, Rows
from nearkin_plugins.sources.tables import (
    item_rows,
    merging,
    names,
    roles,
    shapes,
    variants,
    vectors,
)
from nearkin_plugins.sources.tables import titles as titling
from nearkin_plugins.sources.tables.arrays import any_match, is_text
from nearkin_plugins.sources.tables.attribute_numbers import NumberReader
from nearkin_plugins.sources.tables.attributes import AttributeReader, as_trimmed_text
from nearkin_plugins.sources.tables.input_table import SAMPLE_ROWS, Column, InputTable, brief
from nearkin_plugins.sources.tables.item_rows import ItemRows
from nearkin_plugins.sources.tables.keys import LogIds, find_key

# Exports write `'0012` or `="0012"` to keep a spreadsheet from reading a code as a number.
_MARKED_AS_TEXT = r"""^'([-+]?\d+)$|^="([^"]*)"$"""


def read_catalog(table: InputTable, options: ReadOptions, log: LogIds) -> Catalog:
    """A catalogue with one row for each item or user, however many rows the table has for it."""
    warnings: list[str] = []
    warn = warnings.append
    columns = table.read(dict.fromkeys(range(len(table.names)), False))
    if not columns or not len(columns[0].values):
        raise InputError(f"{table.origin} has no {log.role}s. Check the export that made it.")
    columns = [_without_text_marks(column, log) for column in columns]

    key, title = _key_and_title(table, columns, options, log, warn)
    columns = shapes.with_a_row_for_each_entry(columns, key)
    titles = None if title is None else Cells.as_typed(_first_entries(columns[title]))
    rows = item_rows.find(columns, columns[key], titles, log, warn)
    group = _group(table, options, key)
    if options.items_group != roles.NONE:
        rows = replace(rows, products=_product_rows(table, columns, key, group, titles))
    titles = variants.with_full_titles(titles, rows.products)

    by_name = _attribute_columns(table, columns, key, title, options, log.role)
    vector_name = ""
    item_vectors = None
    if log.role == "item":
        vector_name, item_vectors = _pop_vectors(table, by_name, rows, warn)
    decimal_flag = f"--{log.role}s-decimal"
    numbers = NumberReader(columns, table.separator, options.items_decimal, decimal_flag, warn)
    attributes = _attributes(table, by_name, titles, rows, AttributeReader(numbers, warn))

    if title is None and options.items_title is None:
        warnings += titling.warnings_about_no_column(list(by_name.values()))
    elif title is not None and log.ids:
        warnings += titling.warnings_about_gaps(rows.items, attributes["title"], log.ids)
    positions = {"id": key, "title": title, "group": group}
    return Catalog(
        rows.items,
        pa.table(attributes),
        vector=vector_name,
        vectors=item_vectors,
        warnings=tuple(warnings),
        columns={role: table.names[n] for role, n in positions.items() if n is not None},
    )


def _key_and_title(
    table: InputTable,
    columns: Sequence[Column],
    options: ReadOptions,
    log: LogIds,
    warn: Callable[[str], None],
) -> tuple[int, int | None]:
    """The positions of the id column and the title column. One column may be both."""
    titles = titling.candidates(table, columns, options)
    if options.items_id is not None:
        key = roles.locate(table, options.items_id, f"{log.role}s_id")
    else:
        key = find_key(table, columns, titles[0] if titles else None, log, warn)
    for title in titles:
        if title != key:
            return key, title
    return key, key if key in titles and table.has_header else None


def _attribute_columns(
    table: InputTable,
    columns: Sequence[Column],
    key: int,
    title: int | None,
    options: ReadOptions,
    role: str,
) -> dict[str, Column]:
    """The columns that become attributes, by the names that filters will use."""
    # A title that was chosen, or is a record's field, stays an attribute under its own name.
    keeps_title = options.items_title is not None or (
        table.has_header and title not in names.candidates("title", table.names)
    )
    by_name: dict[str, Column] = {}
    for position, column in enumerate(columns):
        if position == key or (position == title and not keeps_title):
            continue
        name = names.bare(column.name) if table.has_header else f"column{position + 1}"
        is_reserved = name == "" or (name == "title" and role == "item")
        if not is_reserved and not shapes.has_fields(column, table.names):
            by_name[_unique(name, by_name)] = column
    return by_name


def _without_text_marks(column: Column, log: LogIds) -> Column:
    """Strip the marks of `'0012` and `="0012"`, unless the log's ids have them too."""
    if not is_text(column.values.type) or not any_match(
        column.values[:SAMPLE_ROWS], _MARKED_AS_TEXT
    ):
        return column
    if log.ids is not None and any_match(log.ids.ids, _MARKED_AS_TEXT):
        return column
    return replace(
        column, values=pc.replace_substring_regex(column.values, _MARKED_AS_TEXT, r"\1\2")
    )


def _first_entries(column: Column) -> pa.Array:
    """The column as text. Of a cell that holds a list, only the first entry."""
    values = column.values
    if pa.types.is_list(values.type):
        first_only = pc.list_slice(values, 0, 1).cast(pa.list_(pa.string()))
        return as_trimmed_text(pc.binary_join(first_only, ""))
    return as_trimmed_text(column.text())


def _unique(name: str, taken: dict[str, Column]) -> str:
    """A second column called `size` is `size 2`."""
    spellings = [name, *(f"{name} {number}" for number in range(2, len(taken) + 2))]
    return next(spelling for spelling in spellings if spelling not in taken)


def _group(table: InputTable, options: ReadOptions, key: int) -> int | None:
    """The column that ties variants to their product."""
    if options.items_group == roles.NONE:
        return None
    if options.items_group is not None:
        return roles.locate(table, options.items_group, "items_group")
    found = names.candidates("group", table.names_except([key]))
    return found[0] if found else None


def _product_rows(
    table: InputTable,
    columns: Sequence[Column],
    key: int,
    group: int | None,
    titles: pa.Array | None,
) -> Rows | None:
    """For each row, the row of its product or -1: by the group column, or by the rows' order."""
    products = None
    if group is not None:
        id_columns = [
            key,
            *names.candidates("id", table.names),
            *names.candidates("sku", table.names),
        ]
        identifiers = [_first_entries(columns[n]) for n in dict.fromkeys(id_columns) if n != group]
        products = merging.product_rows(_first_entries(columns[group]), identifiers, titles)
    return variants.with_products_above(products, columns, titles)


def _attributes(
    table: InputTable,
    columns: dict[str, Column],
    titles: pa.Array | None,
    rows: ItemRows,
    reader: AttributeReader,
) -> dict[str, pa.Array]:
    """Parse the title and each column, and merge their rows into one value for each item."""
    attributes = {}
    too_deep = []
    if titles is not None:
        attributes["title"] = rows.merged(rows.inherited(titles), single=True)
    for name, column in columns.items():
        if shapes.is_field_of_records(column, table.names) and names.is_of_variants(name):
            merged = _attribute_of_nested_variants(column, rows, reader)
        else:
            merged = _attribute(name, column, rows, reader)
        if merged is None:
            too_deep.append(name)
        else:
            attributes[name] = merged
    conflicts = [
        f"{brief(name)} ({merged.conflicts:,})"
        for name, merged in attributes.items()
        if merged.conflicts
    ]
    if conflicts:
        reader.warn(
            "Where the rows of one id have different titles or numbers, the first counts. These "
            f"columns have such rows: {', '.join(conflicts)}."
        )
    if too_deep:
        reader.warn(
            f"These columns nest more deeply than a list, so they are left out: "
            f"{', '.join(too_deep)}. Give each of their fields a column of its own."
        )
    return {name: merged.values for name, merged in attributes.items()}


def _attribute(
    name: str, column: Column, rows: ItemRows, reader: AttributeReader
) -> merging.Merged | None:
    """A column's value for each item, or None if the column is nested too deeply."""
    if rows.one_row_per_item:
        # Reorder before parsing: text is quicker to move than the lists that are read from it.
        values = reader.read(replace(column, values=column.values.take(rows.first_rows)))
        return None if values is None else merging.Merged(values)
    is_used = rows.item_of_row >= 0
    if rows.products is not None:
        is_used[rows.products[is_used & (rows.products >= 0)]] = True
    values = reader.read(_blank_unused(column, is_used))
    if values is None:
        return None
    return rows.merged(values if names.is_variants_own(name) else rows.inherited(values))


def _attribute_of_nested_variants(
    column: Column, rows: ItemRows, reader: AttributeReader
) -> merging.Merged | None:
    """As `_attribute`, for a column such as `variants.price`. Each variant counts as a row."""
    item_of_variant = rows.item_of_row[np.asarray(pc.list_parent_indices(column.values))]
    column = replace(column, values=pc.list_flatten(column.values))
    values = reader.read(_blank_unused(column, item_of_variant >= 0))
    return None if values is None else merging.merged(values, item_of_variant, len(rows.items))


def _blank_unused(column: Column, is_used: Mask) -> Column:
    """Blank the rows that describe no item, so that a cell `Total` cannot turn numbers to text."""
    if is_used.all():
        return column
    rows = pa.array(np.arange(len(is_used)), mask=~is_used)
    return replace(column, values=column.values.take(rows))


def _pop_vectors(
    table: InputTable, columns: dict[str, Column], rows: ItemRows, warn: Callable[[str], None]
) -> tuple[str, Floats | None]:
    """Remove all columns of vectors from `columns`. Returns the name and values of the longest."""
    listed = {}
    for name, column in list(columns.items()):
        is_field = shapes.is_field_of_records(column, table.names)
        lists = None if is_field else vectors.as_lists(column.values)
        if lists is not None:
            listed[name] = lists
            del columns[name]
    if not listed:
        return "", None
    name, *others = sorted(listed, key=lambda name: -vectors.usual_length(listed[name]))
    found, warnings = vectors.read_vectors(name, listed[name].take(rows.first_rows))
    for warning in warnings:
        warn(warning)
    if others:
        warn(
            f"Only the longest vectors are used: those of {name}, not {', '.join(others)}. Join "
            "the columns into one, or leave out those that you do not want."
        )
    return ("" if found is None else name), found
