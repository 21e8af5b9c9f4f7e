"""Finds the title column of an items table, and warns of missing titles."""

import re
import shlex
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from nearkin import ReadOptions, Vocabulary
from nearkin_plugins.sources.tables import names, roles
from nearkin_plugins.sources.tables.arrays import is_text
from nearkin_plugins.sources.tables.input_table import SAMPLE_ROWS, Column, InputTable, brief

# Records that hold an item's own fields, as `brand` in `brand.name` does not.
_WRAPPER = re.compile(
    r"(item|product|volume)?(data|info|details)?|attributes|fields|properties|metadata|node|"
    r"source|snippet|translations?|translated|default|current|masterdata|"
    r"(en|de|fr|es|it|nl|pt|pl|ja|zh)([a-z]{2})?"
)
_NAMED_AS_TITLE = re.compile(r"(?i)tit[eluor]|name|nom|descr|label|head|名")
_WORDS = re.compile(r"(?!https?:|\S*\d\S*$).*[^\W\d_]{2}")  # letters, and no URL or code
_LONGEST_TITLE = 150  # characters
_FEWEST_TITLES = 5  # for a column to be suggested
_MOST_VARIANTS = 4  # rows that share a title, on average


def candidates(table: InputTable, columns: Sequence[Column], options: ReadOptions) -> list[int]:
    """The positions of the columns that may be the title, the likeliest first."""
    if options.items_title == roles.NONE:
        return []
    if options.items_title is not None:
        return [roles.locate(table, options.items_title, "items_title")]
    if not table.has_header:
        return [*range(1, len(table.names)), 0]
    fields = ["" if column.is_nested else _significant_part(column.name) for column in columns]
    return names.candidates("title", table.names) or names.candidates("title", fields)


def _significant_part(name: str) -> str:
    """The part of a dotted name to match: `name` in `item_data.name`, `title` in `title.raw`."""
    parts = name.split(".")
    if all(_WRAPPER.fullmatch(names.plain(part)) for part in parts[:-1]):
        return parts[-1]
    return "" if names.is_identifier(parts[-1]) else parts[0]


def warnings_about_no_column(columns: Sequence[Column]) -> Iterator[str]:
    """Where no title column was found, suggest the column that looks most like titles, if any."""
    counts = {column.name: _count_titles(column) for column in columns}
    likely = [name for name, count in counts.items() if count >= _FEWEST_TITLES]
    if likely:
        name = max(
            likely,
            key=lambda candidate: (bool(_NAMED_AS_TITLE.search(candidate)), counts[candidate]),
        )
        yield (
            f"No titles were found in the items table. If the column {brief(name)} holds them, "
            f"give --items-title {shlex.quote(brief(name))}. If none does, give --items-title none."
        )


def _count_titles(column: Column) -> int:
    """The number of distinct title-like texts in the first rows, or 0 if they repeat too often."""
    if not is_text(column.values.type):
        return 0
    cells = [cell for cell in column.values[:SAMPLE_ROWS].to_pylist() if cell]
    different = {cell for cell in cells if len(cell) <= _LONGEST_TITLE and _WORDS.match(cell)}
    return len(different) if len(different) * _MOST_VARIANTS >= len(cells) else 0


def warnings_about_gaps(items: Vocabulary, titles: pa.Array, log_ids: Vocabulary) -> Iterator[str]:
    """Warn if most of the log's items in the table have no title, as can happen with variants."""
    if not titles.null_count:
        return
    rows = items.rows(log_ids)
    rows = rows[rows >= 0]
    untitled = items.ids.take(rows).filter(pc.is_null(titles.take(rows)))
    if len(untitled) > len(rows) / 2:
        yield (
            f"{len(untitled):,} of the log's {len(log_ids):,} items, such as "
            f"{brief(str(untitled[0]))}, have no title in the items table. If they are variants, "
            "give each its product's id in a column, and name that with --items-group."
        )
