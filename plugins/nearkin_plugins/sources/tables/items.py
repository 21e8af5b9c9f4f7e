"""From a table's rows to titles and attributes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin import Catalog, InputError, ReadOptions
from nearkin_plugins.sources.tables import ids, names, numbers, roles, vectors
from nearkin_plugins.sources.tables.table import Column, Table, as_text, is_text

# A code such as 00501, or one with more digits than a float holds, is not a number.
_NUMBER = r"-?(0|[1-9]\d{0,14})([.,]\d+)?([eE][-+]?\d{1,2})?"
_TEXTS = pa.list_(pa.string())


def read_catalog(table: Table, options: ReadOptions) -> Catalog:
    """One row for each item: its first, where the table has several."""
    key = _key(table, options)
    title = _title(table, options, key)
    columns = table.read(dict.fromkeys(range(len(table.names)), False))
    items, rows = ids.encode(columns[key])
    named = np.flatnonzero(~ids.equal(items, rows, ""))
    if not len(named):
        raise InputError(f"{table.origin} has no items. Check the export that made it.")
    items, rows = ids.without_decimals(*items.compact(rows[named]))
    firsts = named[np.unique(rows, return_index=True)[1]]

    attributes = {}
    listed = {}
    too_deep = []
    for position, column in enumerate(columns):
        name = names.bare(column.name) if table.headed else f"column{position + 1}"
        column = Column(column.origin, column.name, column.values.take(firsts))
        if position == title:
            attributes["title"] = _text(column.text())
        # A column that was chosen as the title stays an attribute under its own name.
        wanted = position != key and (position != title or options.items_title is not None)
        if not wanted or name in ("", "title"):
            continue
        lists = vectors.as_lists(column.values)
        if lists is not None:
            listed[name] = lists
            continue
        values = _attribute(column)
        if values is None:
            too_deep.append(name)
        else:
            attributes.setdefault(name, values)
    name, *others = sorted(listed, key=lambda name: -vectors.usual_length(listed[name])) or [""]
    found, warnings = vectors.read_vectors(name, listed[name]) if name else (None, [])
    if others:
        warnings.append(
            f"Only the longest vectors are used: those of {name}, not {', '.join(others)}. Join "
            "the columns into one, or leave out those that you do not want."
        )
    if too_deep:
        warnings.append(
            f"These columns nest more deeply than a list, so they are left out: "
            f"{', '.join(too_deep)}. Give each of their fields a column of its own."
        )
    name = "" if found is None else name
    return Catalog(
        items, pa.table(attributes), vector=name, vectors=found, warnings=tuple(warnings)
    )


def _key(table: Table, options: ReadOptions) -> int:
    if options.items_id is not None:
        return roles.locate(table, options.items_id, "items_id")
    if not table.headed:
        return 0
    plains = [names.plain(name) for name in table.names]
    if options.item is not None and names.plain(options.item) in plains:
        return plains.index(names.plain(options.item))
    titles = names.candidates("title", table.names)
    found = [n for n in names.candidates("item", table.names) if n not in titles]
    bare_id = names.candidates("id", table.names)
    # Beside `id`, a column called `artist` or `isbn` is an attribute, and `book_id` is the key.
    found = [n for n in found if plains[n].endswith("id")] or bare_id or found
    if len(found) > 1 and found[0] != 0:
        raise roles.too_many(table, "items_id", found)
    if not found:
        raise InputError(
            f"{table.origin} has no column of item ids. {table.listing()} Name one with --items-id."
        )
    return found[0]


def _title(table: Table, options: ReadOptions, key: int) -> int | None:
    if options.items_title == roles.NONE:
        return None
    if options.items_title is not None:
        return roles.locate(table, options.items_title, "items_title")
    found = names.candidates("title", table.names) if table.headed else range(len(table.names))
    return next((position for position in found if position != key), None)


def _attribute(column: Column) -> pa.ChunkedArray | None:
    """The column as numbers, lists of text or text; None if it nests more deeply than that."""
    values, kind = column.values, column.values.type
    if pa.types.is_nested(kind):
        try:
            return values.cast(_TEXTS)
        except pa.ArrowException:
            return None
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        floats = values.cast(pa.float64(), safe=False)
        return pc.if_else(pc.is_finite(floats), floats, None)
    text = _text(as_text(values))
    if not is_text(kind) or text.null_count == len(text):
        return text
    spellings, rows = numbers.distinct(column)
    if numbers.matching(spellings, _NUMBER).all() and not _any(spellings, r",\d{3}$"):
        floats = pc.replace_substring(spellings, ",", ".").cast(pa.float64())
        return pa.chunked_array([floats.take(rows)])
    return _lists(column.name, text, spellings)


def _lists(name: str, text: pa.ChunkedArray, spellings: pa.Array) -> pa.ChunkedArray:
    """`a|b`, `['a', 'b']` and RecBole's `a b` as lists. Other text stays as it is."""
    if name.endswith("_seq"):
        return pc.utf8_split_whitespace(text)
    if numbers.matching(spellings, r"""\[(['"].*['"])?\]""").all():
        inner = pc.replace_substring_regex(text, r"""^\[['"]?|['"]?\]$""", "")
        parts = pc.split_pattern_regex(inner, r"""['"], *['"]""")
        return pc.if_else(pc.equal(inner, ""), pa.scalar([], _TEXTS), parts)
    piped = pc.mean(pc.match_substring(spellings, "|")).as_py() or 0
    if piped >= 0.2 and not _any(spellings, r"[^|]{80}"):
        return pc.split_pattern_regex(text, r"\s*\|\s*")
    return text


def _text(values: pa.ChunkedArray) -> pa.ChunkedArray:
    text = pc.utf8_trim_whitespace(values).cast(pa.string())
    return pc.if_else(pc.equal(text, ""), None, text)


def _any(text: pa.Array, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(text, pattern)).as_py())
