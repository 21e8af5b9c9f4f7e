"""Variants that belong to a product only by their place in the table."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin import Mask, Rows
from nearkin_plugins.sources.tables import names
from nearkin_plugins.sources.tables.input_table import Column, is_text

_KIND_OF_ROW = re.compile(r"item|(item|row|record|field|product)?type")
_VARIANT = r"(?i) *(product_)?(variant|variation|sku|child|combination) *"
_OF_A_VARIANT = re.compile(r"(variant|variation)id(noneditable)?|option(1value|value1)")


def with_products_above(
    products: Rows | None, columns: Sequence[Column], titles: pa.Array | None
) -> Rows | None:
    """A variant that has no title, and names no product, belongs to the last row with a title.

    BigCommerce and Squarespace export them so.
    """
    if titles is None or not titles.null_count:
        return products
    rows = np.arange(len(titles))
    is_titled = np.asarray(titles.is_valid())
    products = np.full(len(titles), -1) if products is None else products
    is_alone = ~is_titled & (products < 0)
    above = np.maximum.accumulate(np.where(is_titled, rows, -1))
    return np.where(is_alone & _are_variants(columns), above, products)


def _are_variants(columns: Sequence[Column]) -> Mask:
    """The rows that say so, or that have a variant's id or option."""
    found = np.zeros(len(columns[0].values), bool)
    for column in columns:
        name = names.plain(column.name)
        if _KIND_OF_ROW.fullmatch(name) and is_text(column.values.type):
            says_so = pc.match_substring_regex(column.values, f"^{_VARIANT}$")
            found |= np.asarray(says_so.fill_null(False))
        elif _OF_A_VARIANT.fullmatch(name):
            found |= np.asarray(column.values.is_valid())
    return found
