"""Merges the rows that describe one item: rows that repeat an id, and a product's variants.

`item_of_row` is always the index of the item that each row belongs to, or -1 for none.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin import Cells, Mask, Rows


class Merged(NamedTuple):
    values: pa.Array  # one for each item
    conflicts: int = 0  # the items that had several values, of which only the first is kept


def merged(values: pa.Array, item_of_row: Rows, n_items: int, *, single: bool = False) -> Merged:
    """Reduce the rows' values to one value for each of `n_items` items.

    An item's lists are united, and its differing texts become a list. For numbers and quantities,
    or with `single`, the first value is kept and the conflicts are counted.
    """
    given = np.flatnonzero((item_of_row >= 0) & np.asarray(values.is_valid()))
    first_row = first_rows(item_of_row, given, n_items)
    first_values = values.take(pa.array(first_row, mask=first_row < 0))
    has_no_value = first_row < 0
    if np.count_nonzero(~has_no_value) == len(given):  # no item has two values
        return Merged(first_values)
    if pa.types.is_list(values.type):
        entries = pc.list_flatten(values)
        item_of_entry = item_of_row[np.asarray(pc.list_parent_indices(values))]
        return Merged(_distinct_lists(entries, item_of_entry, has_no_value))
    differs = pc.not_equal(values.take(given), first_values.take(item_of_row[given]))
    conflicts = len(np.unique(item_of_row[given][np.asarray(differs)]))
    if not conflicts or single or pa.types.is_floating(values.type):
        return Merged(first_values, conflicts)
    if Cells.of(values).are_quantities():
        return Merged(first_values, conflicts)
    return Merged(_distinct_lists(values, item_of_row, has_no_value))


def first_rows(item_of_row: Rows, among: Rows, n_items: int) -> Rows:
    """For each of `n_items` items, its first row in `among`, or -1."""
    first_row = np.full(n_items, len(item_of_row))
    np.minimum.at(first_row, item_of_row[among], among)
    return np.where(first_row < len(item_of_row), first_row, -1)


def _distinct_lists(entries: pa.Array, item_of_row: Rows, without: Mask) -> pa.Array:
    """Each item's distinct entries as a list, in row order. Null for the items in `without`."""
    given = np.flatnonzero((item_of_row >= 0) & np.asarray(entries.is_valid()))
    codes = np.asarray(pc.dictionary_encode(entries.take(given)).indices)
    pairs = item_of_row[given].astype(np.int64) * len(entries) + codes
    # Keep the first row of each (item, entry) pair, and then group the kept rows by item.
    _, first_of_pair = np.unique(pairs, return_index=True)
    kept = given[np.sort(first_of_pair)]
    kept = kept[np.argsort(item_of_row[kept], kind="stable")]
    lengths = np.bincount(item_of_row[kept], minlength=len(without))
    offsets = np.append(0, np.cumsum(lengths))
    return pa.ListArray.from_arrays(
        offsets.astype(np.int32), entries.take(kept), mask=pa.array(without)
    )


def product_rows(
    groups: pa.Array, identifiers: Sequence[pa.Array], titles: pa.Array | None
) -> Rows:
    """For each row, the row of its parent product by the `groups` column, or -1.

    The parent is the row whose id equals the group value, as in WooCommerce. Failing that, the
    parent is the group's first row with a title, as in Shopify, or else the group's first row.
    """
    groups = pc.replace_substring_regex(groups, r"^id:|\.0$", "")  # `id:17` and `17.0` are 17
    groups = pc.if_else(pc.equal(groups, "0"), None, groups)  # 0 stands for no parent
    coded = pc.dictionary_encode(groups)
    group_of_row = np.asarray(coded.indices.fill_null(-1))
    n_groups = len(coded.dictionary)
    product_of_group = first_rows(group_of_row, np.flatnonzero(group_of_row >= 0), n_groups)
    if titles is not None:
        titled_rows = np.flatnonzero((group_of_row >= 0) & np.asarray(titles.is_valid()))
        titled = first_rows(group_of_row, titled_rows, n_groups)
        product_of_group = np.where(titled >= 0, titled, product_of_group)
    for identifier in reversed(identifiers):  # so that the first id column has the last word
        row_with_id = np.asarray(pc.index_in(coded.dictionary, identifier).fill_null(-1))
        # A row that is itself in another group is a variant, whose id matches by chance.
        its_group = group_of_row[row_with_id]
        is_in_other_group = (its_group >= 0) & (its_group != np.arange(n_groups))
        is_product = (row_with_id >= 0) & ~is_in_other_group
        product_of_group = np.where(is_product, row_with_id, product_of_group)
    # A row without a group has the index -1, which picks the appended -1.
    return np.asarray(np.append(product_of_group, -1)[group_of_row])


def filled(values: pa.Array, products: Rows) -> pa.Array:
    """Fill each null from the row of the parent product."""
    if not values.null_count:
        return values
    gaps = np.asarray(values.is_null()) & (products >= 0)
    return values.take(np.where(gaps, products, np.arange(len(values))))
