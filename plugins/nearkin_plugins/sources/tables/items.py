"""Reads a table of items or users, as a shop or a spreadsheet exports it, into a `Catalog`.

It finds the columns of the id and the title, drops rows such as totals and headings, and merges the
rows of one id. A variant, such as one size of a shirt, takes what it lacks from its product's row.
The other columns become attributes or vectors.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin import Catalog, Cells, Floats, InputError, ReadOptions, Rows, Vocabulary
from nearkin_plugins.sources.tables import (
    headings,
    ids,
    merging,
    names,
    roles,
    shapes,
    totals,
    variants,
    vectors,
)
from nearkin_plugins.sources.tables import titles as titling
from nearkin_plugins.sources.tables.attributes import AttributeReader, as_words
from nearkin_plugins.sources.tables.input_table import (
    SAMPLE_ROWS,
    Column,
    InputTable,
    brief,
    is_text,
)
from nearkin_plugins.sources.tables.keys import LogIds, find_key

_AS_TEXT = r"""^'([-+]?\d+)$|^="([^"]*)"$"""


@dataclass(frozen=True)
class _Rows:
    """Which item each row of the table describes."""

    items: Vocabulary
    owners: Rows  # each row's item, or -1
    products: Rows | None = None  # for each variant's row, its product's row; or -1

    @cached_property
    def firsts(self) -> Rows:
        """Each item's first row."""
        return merging.first_rows(self.owners, np.flatnonzero(self.owners >= 0), len(self.items))

    @property
    def are_one_each(self) -> bool:
        """Whether each row is an item, and says all about it."""
        return self.products is None and len(self.owners) == len(self.items)

    def merged(self, values: pa.Array, *, single: bool = False) -> merging.Merged:
        """A value for each item, from one for each row."""
        if len(self.owners) == len(self.items):
            return merging.Merged(values.take(self.firsts))
        return merging.merged(values, self.owners, len(self.items), single=single)


def read_catalog(table: InputTable, options: ReadOptions, log: LogIds) -> Catalog:
    """A catalogue with one row for each item or user, however many rows the table has for it."""
    warnings: list[str] = []
    columns = table.read(dict.fromkeys(range(len(table.names)), False))
    if not columns or not len(columns[0].values):
        raise InputError(f"{table.origin} has no {log.role}s. Check the export that made it.")
    columns = [_without_text_marks(column, log) for column in columns]
    titles = titling.candidates(table, columns, options)
    if options.items_id is not None:
        key = roles.locate(table, options.items_id, f"{log.role}s_id")
    else:
        key = find_key(table, columns, titles[0] if titles else None, log, warnings.append)
    title = next((n for n in titles if n != key), key if key in titles and table.headed else None)
    columns = shapes.with_a_row_for_each_entry(columns, key)
    title_texts = None if title is None else Cells.as_typed(_first_entries(columns[title]))

    rows = _whose_rows(columns, columns[key], title_texts, log, warnings.append)
    group = _group(table, options, key)
    if options.items_group != roles.NONE:
        products = None
        if group is not None:
            products = _product_rows(table, columns, key, columns[group], title_texts)
        rows = replace(rows, products=variants.with_products_above(products, columns, title_texts))
    title_texts = variants.with_full_titles(title_texts, rows.products)

    # A title that was chosen, or is a record's field, stays an attribute under its own name.
    keeps_title = options.items_title is not None or (
        table.headed and title not in names.candidates("title", table.names)
    )
    named: dict[str, Column] = {}
    for position, column in enumerate(columns):
        name = names.bare(column.name) if table.headed else f"column{position + 1}"
        wanted = position != key and (position != title or keeps_title)
        is_taken = name == "" or (name == "title" and log.role == "item")
        if wanted and not is_taken and not shapes.has_fields(column, table.names):
            named[_unique(name, named)] = column
    vector = ""
    found = None
    if log.role == "item":
        vector, found = _vectors(table, named, rows, warnings.append)
    reader = AttributeReader(
        columns, table.separator, options.items_decimal, f"--{log.role}s-decimal", warnings.append
    )
    attributes = _attributes(table, named, title_texts, rows, reader)
    if title is None and options.items_title is None:
        warnings += titling.warnings_about_no_column(list(named.values()))
    elif title is not None and log.ids:
        warnings += titling.warnings_about_gaps(rows.items, attributes["title"], log.ids)
    roles_read = {"id": key, "title": title, "group": group}
    return Catalog(
        rows.items,
        pa.table(attributes),
        vector=vector,
        vectors=found,
        warnings=tuple(warnings),
        columns={role: table.names[n] for role, n in roles_read.items() if n is not None},
    )


def _without_text_marks(column: Column, log: LogIds) -> Column:
    """Exports write `'0012` or `="0012"` to keep a spreadsheet from reading a code as a number."""
    if not is_text(column.values.type) or not _has_text_marks(column.values[:SAMPLE_ROWS]):
        return column
    if log.ids is not None and _has_text_marks(log.ids.ids):
        return column
    return replace(column, values=pc.replace_substring_regex(column.values, _AS_TEXT, r"\1\2"))


def _has_text_marks(texts: pa.Array | pa.ChunkedArray) -> bool:
    return bool(pc.any(pc.match_substring_regex(texts, _AS_TEXT)).as_py())


def _first_entries(column: Column) -> pa.Array:
    """The column as text. Of a cell that holds a list, only the first entry."""
    values = column.values
    if pa.types.is_list(values.type):
        firsts = pc.list_slice(values, 0, 1).cast(pa.list_(pa.string()))
        return as_words(pc.binary_join(firsts, ""))
    return as_words(column.text())


def _unique(name: str, taken: dict[str, Column]) -> str:
    """A second column called `size` is `size 2`."""
    spellings = [name, *(f"{name} {number}" for number in range(2, len(taken) + 2))]
    return next(spelling for spelling in spellings if spelling not in taken)


def _whose_rows(
    columns: Sequence[Column],
    key: Column,
    titles: pa.Array | None,
    log: LogIds,
    warn: Callable[[str], None],
) -> _Rows:
    """Map each row to its item. Rows that are no items are left out, with a warning."""
    items, owners = ids.encode(key)
    has_no_id = ids.equal(items, owners, "")
    continuing = variants.continuing_rows(columns, has_no_id)
    reasons = {
        f"has nothing in the column {brief(key.name)}": has_no_id & ~continuing,
        "repeats the header": ids.equal(items, owners, key.name) & (not key.name.isdecimal()),
        "holds totals": totals.find(columns, items, owners, titles, log.ids),
        "is a second header": headings.second_header(items, owners, titles),
        "is a heading or a note": headings.find(columns, key, items, owners, titles, log.ids),
    }
    kept = ~continuing
    for reason, left_out in reasons.items():
        left_out = left_out & kept
        kept &= ~left_out
        if left_out.any():
            warn(
                f"The {log.role}s table has no {log.role} in {left_out.sum():,} of its "
                f"{len(owners):,} rows. Row {left_out.argmax() + 1:,}, for one, {reason}."
            )
    if not kept.any():
        raise InputError(f"{key.origin} has no {log.role}s. Check the export that made it.")
    items, compacted = ids.without_decimals(*items.compact(owners[kept]))
    owners = np.full(len(kept), -1, np.int32)
    owners[kept] = compacted
    if len(compacted) > len(items):
        repeated = np.bincount(compacted) > 1
        example = brief(str(items.ids[repeated.argmax()]))
        if log.role == "user":  # a version keeps its warnings, and a user may be deleted
            example = f"in row {np.argmax(owners == repeated.argmax()) + 1:,}"
        warn(
            f"{len(compacted) - len(items):,} rows of the {log.role}s table repeat an id in the "
            f"column {brief(key.name)}, such as {example}. The rows of one id are merged, and "
            "their different texts become a list."
        )
    if continuing.any():
        owners = variants.with_owners_above(owners, continuing)
        warn(
            f"{continuing.sum():,} rows of the {log.role}s table have only entries of lists and no "
            f"id, such as row {continuing.argmax() + 1:,}. They are added to the row above. If "
            "that is wrong, give them ids or remove them."
        )
    return _Rows(items, owners)


def _group(table: InputTable, options: ReadOptions, key: int) -> int | None:
    """The column that ties variants to their product."""
    if options.items_group == roles.NONE:
        return None
    if options.items_group is not None:
        return roles.locate(table, options.items_group, "items_group")
    others = [name if n != key else "" for n, name in enumerate(table.names)]
    return next(iter(names.candidates("group", others)), None)


def _product_rows(
    table: InputTable, columns: Sequence[Column], key: int, group: Column, titles: pa.Array | None
) -> Rows:
    """For each row, the row of its product by the group column, or -1."""
    positions = [key, *names.candidates("id", table.names), *names.candidates("sku", table.names)]
    identifiers = [
        _first_entries(columns[n]) for n in dict.fromkeys(positions) if columns[n] is not group
    ]
    return merging.product_rows(_first_entries(group), identifiers, titles)


def _attributes(
    table: InputTable,
    columns: dict[str, Column],
    titles: pa.Array | None,
    rows: _Rows,
    reader: AttributeReader,
) -> dict[str, pa.Array]:
    """Parse the title and each column, and merge their rows into one value for each item."""
    found = {}
    too_deep = []
    if titles is not None:
        found["title"] = rows.merged(_filled(titles, rows), single=True)
    for name, column in columns.items():
        is_field = shapes.is_field_of_records(column, table.names) and names.is_of_variants(name)
        owners = rows.owners
        if is_field:  # each variant is as good as a further row
            owners = owners[np.asarray(pc.list_parent_indices(column.values))]
            column = replace(column, values=pc.list_flatten(column.values))
        # Text is quicker to put in order than the lists that are read from it.
        is_sorted = not is_field and rows.are_one_each
        if is_sorted:
            values = reader.read(replace(column, values=column.values.take(rows.firsts)))
        else:
            values = reader.read(_of_items_only(column, owners, rows))
        if values is None:
            too_deep.append(name)
        elif is_sorted:
            found[name] = merging.Merged(values)
        elif is_field:
            found[name] = merging.merged(values, owners, len(rows.items))
        else:
            found[name] = rows.merged(
                values if names.is_variants_own(name) else _filled(values, rows)
            )
    conflicts = [
        f"{brief(name)} ({own.conflicts:,})" for name, own in found.items() if own.conflicts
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
    return {name: own.values for name, own in found.items()}


def _of_items_only(column: Column, owners: Rows, rows: _Rows) -> Column:
    """Blank the rows that describe no item, so that a cell `Total` cannot turn numbers to text."""
    used = owners >= 0
    if rows.products is not None and owners is rows.owners:
        used[rows.products[used & (rows.products >= 0)]] = True
    if used.all():
        return column
    return replace(column, values=column.values.take(pa.array(np.arange(len(used)), mask=~used)))


def _filled(values: pa.Array, rows: _Rows) -> pa.Array:
    """The values, with each variant's gaps filled from its product's row."""
    return values if rows.products is None else merging.filled(values, rows.products)


def _vectors(
    table: InputTable, columns: dict[str, Column], rows: _Rows, warn: Callable[[str], None]
) -> tuple[str, Floats | None]:
    """The longest vectors, and the name of their column. All such columns leave `columns`."""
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
    found, warnings = vectors.read_vectors(name, listed[name].take(rows.firsts))
    for warning in warnings:
        warn(warning)
    if others:
        warn(
            f"Only the longest vectors are used: those of {name}, not {', '.join(others)}. Join "
            "the columns into one, or leave out those that you do not want."
        )
    return ("" if found is None else name), found
