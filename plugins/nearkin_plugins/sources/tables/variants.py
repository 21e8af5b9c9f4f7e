"""Links the rows of an items table that depend on a row above them.

A variant, such as one size of a shirt, often follows its product's row without naming it. Some
exports also continue a product's lists, such as its tags, in rows without an id.
"""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin import Cells, Mask, Rows
from nearkin_plugins.sources.tables import names
from nearkin_plugins.sources.tables.arrays import is_text
from nearkin_plugins.sources.tables.attributes import as_trimmed_text
from nearkin_plugins.sources.tables.input_table import Column

# The name of a column that tells products from variants, and its values for each.
_KIND_OF_ROW = re.compile(r"item|(item|row|record|field|product)?type")
_VARIANT = r"(?i) *(product_)?(variant|variation|sku|child|combination) *"
_PRODUCT = r"(?i) *(product|parent) *"
_OPTION_CODE = r"\[[A-Z]{1,2}\]"  # as in `[S]Size=M`
# The name of a column of related records: Odoo's `tag_ids/name`, or Magento 1's `_category`.
_RELATION = re.compile(r"(?i)(_ids|s)/\w|^_[a-z]")
# The name of a column that only variants fill.
_OF_A_VARIANT = re.compile(r"(variant|variation)id(noneditable)?|option(1value|value1)")


def with_products_above(
    products: Rows | None, columns: Sequence[Column], titles: pa.Array | None
) -> Rows | None:
    """Update each row's parent row, linking variants without a parent to the last product above.

    BigCommerce and Squarespace export variants this way.
    """
    if titles is None:
        return products
    rows = np.arange(len(titles))
    is_titled = np.asarray(titles.is_valid())
    is_variant = _are_marked(columns, _VARIANT)
    if is_titled.all() and not is_variant.any():
        return products
    products = np.full(len(titles), -1) if products is None else products
    # An untitled variant belongs to the last titled row.
    is_orphan = ~is_titled & (products < 0) & (is_variant | _have_options(columns))
    products = np.where(is_orphan, _nearest_above(is_titled), products)
    if ((products >= 0) & (products != rows) & is_titled).any():
        return products  # a column ties the titled variants, so their places say nothing
    # Where variants have titles too, each belongs to the last row that is marked as a product.
    above = _nearest_above(is_titled & ~is_variant)
    follows_product = (above >= 0) & _are_marked(columns, _PRODUCT)[above]
    is_unplaced = is_orphan | (is_titled & is_variant)
    return np.where(is_unplaced & follows_product, above, products)


def with_full_titles(titles: pa.Array | None, products: Rows | None) -> pa.Array | None:
    """BigCommerce names a variant only by its options: `[S]Size=M` becomes `Jacket - Size=M`."""
    if titles is None or products is None:
        return titles
    are_options = pc.match_substring_regex(titles, rf"^{_OPTION_CODE}.+=").fill_null(False)
    are_options = np.asarray(are_options) & (products >= 0) & (products != np.arange(len(titles)))
    if not are_options.any():
        return titles
    options = pc.replace_substring_regex(titles, _OPTION_CODE, "")
    of_products = titles.take(pa.array(products, mask=~are_options))
    return pc.coalesce(pc.binary_join_element_wise(of_products, options, " - "), titles)


def continuing_rows(columns: Sequence[Column], has_no_id: Mask) -> Mask:
    """The rows that hold nothing but more entries for the lists of the row above, as in Odoo."""
    rows = np.flatnonzero(has_no_id)
    found = np.zeros(len(has_no_id), bool)
    if not len(rows) or has_no_id[0]:  # headings would start in the first row
        return found
    has_entries = np.zeros(len(rows), bool)
    has_other_cells = np.zeros(len(rows), bool)
    for column in columns:
        if column.is_nested:
            return found
        is_filled = np.asarray(as_trimmed_text(column.values.take(rows)).is_valid())
        if Cells.is_named_as_lists(column.name) or _RELATION.search(column.name):
            has_entries |= is_filled
        else:
            has_other_cells |= is_filled
    found[rows[has_entries & ~has_other_cells]] = True
    return found


def with_items_above(item_of_row: Rows, continuing: Mask) -> Rows:
    """Each continuing row describes the item of the row that it continues."""
    return item_of_row[_nearest_above(~continuing)]


def _nearest_above(chosen: Mask) -> Rows:
    """For each row, the nearest `chosen` row at or above it, or -1."""
    return np.maximum.accumulate(np.where(chosen, np.arange(len(chosen)), -1))


def _are_marked(columns: Sequence[Column], kind: str) -> Mask:
    """The rows that a column such as `Item Type` says are of this kind."""
    found = np.zeros(len(columns[0].values), bool)
    for column in columns:
        if _KIND_OF_ROW.fullmatch(names.plain(column.name)) and is_text(column.values.type):
            says_so = pc.match_substring_regex(column.values, f"^{kind}$")
            found |= np.asarray(says_so.fill_null(False))
    return found


def _have_options(columns: Sequence[Column]) -> Mask:
    """The rows that have a variant's id or option."""
    found = np.zeros(len(columns[0].values), bool)
    for column in columns:
        if _OF_A_VARIANT.fullmatch(names.plain(column.name)):
            found |= np.asarray(column.values.is_valid())
    return found
