"""Several rows for one item: rows that repeat an id, and the variants of a product."""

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
    """A value for each of `size` items, from values that each belong to one, or to -1.

    Different texts become a list, unless they stand for numbers or must be `single`.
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
    """Each owner's first of these rows, or -1."""
    firsts = np.full(size, len(owners))
    np.minimum.at(firsts, owners[among], among)
    return np.where(firsts < len(owners), firsts, -1)


def _gathered(entries: pa.Array, owners: Rows, without: Mask) -> pa.Array:
    """Each owner's different entries as a list, in the order of the rows."""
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
    """The row of each row's product, or -1.

    That is the row whose id its group names, as in WooCommerce. Or else it is the first row of its
    group that has a title, as in Shopify.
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
    """With the product's value in each gap."""
    if not values.null_count:
        return values
    gaps = np.asarray(values.is_null()) & (products >= 0)
    return values.take(np.where(gaps, products, np.arange(len(values))))
