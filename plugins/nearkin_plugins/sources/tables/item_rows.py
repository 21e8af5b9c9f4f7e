"""Works out which item each row of an items table describes.

An export may have several rows for one item, and rows that are no item at all, such as totals and
headings. A table of users is handled in the same way.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from nearkin import InputError, Mask, Rows, Vocabulary
from nearkin_plugins.sources.tables import headings, ids, merging, totals, variants
from nearkin_plugins.sources.tables.input_table import Column, brief
from nearkin_plugins.sources.tables.keys import LogIds


@dataclass(frozen=True)
class ItemRows:
    items: Vocabulary
    item_of_row: Rows  # each row's item, or -1
    products: Rows | None = None  # for each variant's row, its product's row; or -1

    @cached_property
    def first_rows(self) -> Rows:
        """Each item's first row."""
        return merging.first_rows(
            self.item_of_row, np.flatnonzero(self.item_of_row >= 0), len(self.items)
        )

    @property
    def one_row_per_item(self) -> bool:
        """Whether each row is an item, and says all about it."""
        return self.products is None and len(self.item_of_row) == len(self.items)

    def merged(self, values: pa.Array, *, single: bool = False) -> merging.Merged:
        """Reduce a value for each row to a value for each item."""
        if len(self.item_of_row) == len(self.items):
            return merging.Merged(values.take(self.first_rows))
        return merging.merged(values, self.item_of_row, len(self.items), single=single)

    def inherited(self, values: pa.Array) -> pa.Array:
        """The values, with each variant's gaps filled from its product's row."""
        return values if self.products is None else merging.filled(values, self.products)


def find(
    columns: Sequence[Column],
    key: Column,
    titles: pa.Array | None,
    log: LogIds,
    warn: Callable[[str], None],
) -> ItemRows:
    """Map each row to its item by the id column `key`. Rows that are no items get a warning."""
    encoded = ids.encode(key)
    items, item_of_row = encoded
    has_no_id = encoded.equal("")
    continuing = variants.continuing_rows(columns, has_no_id)
    non_items = {
        f"has nothing in the column {brief(key.name)}": has_no_id & ~continuing,
        "repeats the header": encoded.equal(key.name) & (not key.name.isdecimal()),
        "holds totals": totals.find(columns, items, item_of_row, titles, log.ids),
        "is a second header": headings.second_header(items, item_of_row, titles),
        "is a heading or a note": headings.find(columns, key, items, item_of_row, titles, log.ids),
    }
    kept = _without(non_items, ~continuing, log.role, warn)
    if not kept.any():
        raise InputError(f"{key.origin} has no {log.role}s. Check the export that made it.")

    items, item_of_kept_row = ids.without_decimals(*items.compact(item_of_row[kept]))
    item_of_row = np.full(len(kept), -1, np.int32)
    item_of_row[kept] = item_of_kept_row
    if len(item_of_kept_row) > len(items):
        warn(_about_repeated_ids(items, item_of_row, key, log.role))
    if continuing.any():
        item_of_row = variants.with_items_above(item_of_row, continuing)
        warn(
            f"{continuing.sum():,} rows of the {log.role}s table have only entries of lists and no "
            f"id, such as row {continuing.argmax() + 1:,}. They are added to the row above. If "
            "that is wrong, give them ids or remove them."
        )
    return ItemRows(items, item_of_row)


def _without(
    non_items: dict[str, Mask], kept: Mask, role: str, warn: Callable[[str], None]
) -> Mask:
    """`kept` without the `non_items`, with a warning for each reason that removes a row."""
    for reason, rows in non_items.items():
        left_out = rows & kept
        kept = kept & ~left_out
        if left_out.any():
            warn(
                f"The {role}s table has no {role} in {left_out.sum():,} of its "
                f"{len(kept):,} rows. Row {left_out.argmax() + 1:,}, for one, {reason}."
            )
    return kept


def _about_repeated_ids(items: Vocabulary, item_of_row: Rows, key: Column, role: str) -> str:
    rows_per_item = np.bincount(item_of_row[item_of_row >= 0])
    first_repeated = np.argmax(rows_per_item > 1)
    if role == "user":  # a version keeps its warnings, and a user may be deleted
        example = f"in row {np.argmax(item_of_row == first_repeated) + 1:,}"
    else:
        example = brief(str(items.ids[first_repeated]))
    return (
        f"{rows_per_item.sum() - len(items):,} rows of the {role}s table repeat an id in the "
        f"column {brief(key.name)}, such as {example}. The rows of one id are merged, and "
        "their different texts become a list."
    )
