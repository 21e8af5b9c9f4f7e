"""Merges the rows that describe one item: rows that repeat an id, and a product's variants.

`owners` is always the index of the item that each row belongs to, or -1 for none.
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


def merged(values: pa.Array, owners: Rows, size: int, *, single: bool = False) -> Merged:
    """Reduce the rows' values to one value for each of `size` items.

    An item's lists are united, and its differing texts become a list. For numbers and quantities,
    or with `single`, the first value is kept and the conflicts are counted.
    """
    given = np.flatnonzero((owners >= 0) & np.asarray(values.is_valid()))
    firsts = first_rows(owners, given, size)
    first_values = values.take(pa.array(firsts, mask=firsts < 0))
    if np.count_nonzero(firsts >= 0) == len(given):
        return Merged(first_values)
    if pa.types.is_list(values.type):
        entries = pc.list_flatten(values)
        entry_owners = owners[np.asarray(pc.list_parent_indices(values))]
        return Merged(_gathered(entries, entry_owners, firsts < 0))
    differs = pc.not_equal(values.take(given), first_values.take(owners[given]))
    conflicts = len(np.unique(owners[given][np.asarray(differs)]))
    if not conflicts or single or pa.types.is_floating(values.type):
        return Merged(first_values, conflicts)
    if Cells.of(values).are_quantities():
        return Merged(first_values, conflicts)
    return Merged(_gathered(values, owners, firsts < 0))


def first_rows(owners: Rows, among: Rows, size: int) -> Rows:
    """For each of `size` items, its first row in `among`, or -1."""
    firsts = np.full(size, len(owners))
    np.minimum.at(firsts, owners[among], among)
    return np.where(firsts < len(owners), firsts, -1)


def _gathered(entries: pa.Array, owners: Rows, without: Mask) -> pa.Array:
    """Each item's distinct entries as a list, in row order. Null for the items in `without`."""
    given = np.flatnonzero((owners >= 0) & np.asarray(entries.is_valid()))
    codes = np.asarray(pc.dictionary_encode(entries.take(given)).indices)
    pairs = owners[given].astype(np.int64) * len(entries) + codes
    kept = given[np.sort(np.unique(pairs, return_index=True)[1])]
    kept = kept[np.argsort(owners[kept], kind="stable")]
    offsets = np.append(0, np.cumsum(np.bincount(owners[kept], minlength=len(without))))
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
    groups = pc.replace_substring_regex(groups, r"^id:|\.0$", "")
    groups = pc.if_else(pc.equal(groups, "0"), None, groups)
    coded = pc.dictionary_encode(groups)
    codes = np.asarray(coded.indices.fill_null(-1))
    size = len(coded.dictionary)
    products = first_rows(codes, np.flatnonzero(codes >= 0), size)
    if titles is not None:
        titled = first_rows(
            codes, np.flatnonzero((codes >= 0) & np.asarray(titles.is_valid())), size
        )
        products = np.where(titled >= 0, titled, products)
    for identifier in reversed(identifiers):
        named = np.asarray(pc.index_in(coded.dictionary, identifier).fill_null(-1))
        is_product = (named >= 0) & ((codes[named] < 0) | (codes[named] == np.arange(size)))
        products = np.where(is_product, named, products)
    return np.asarray(np.append(products, -1)[codes])


def filled(values: pa.Array, products: Rows) -> pa.Array:
    """Fill each null from the row of the parent product."""
    if not values.null_count:
        return values
    gaps = np.asarray(values.is_null()) & (products >= 0)
    return values.take(np.where(gaps, products, np.arange(len(values))))
