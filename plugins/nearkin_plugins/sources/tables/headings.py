"""Finds the rows of an items table that are headings or notes rather than items."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin import Mask, Rows, Vocabulary
from nearkin_plugins.sources.tables import names
from nearkin_plugins.sources.tables.attributes import as_words
from nearkin_plugins.sources.tables.input_table import Column


def second_header(items: Vocabulary, owners: Rows, titles: pa.Array | None) -> Mask:
    """Mask the first data row if it is a second header.

    Amazon's templates have a row of labels, and then a row of field names such as `item_sku`.
    """
    found = np.zeros(len(owners), bool)
    if titles is not None and titles[0].is_valid:
        names_titles = names.candidates("title", [titles[0].as_py()])
        first_id = items.ids[owners[0]].as_py()
        found[0] = bool(names_titles) and names.is_identifier(first_id)
    return found


def find(
    columns: Sequence[Column],
    key: Column,
    items: Vocabulary,
    owners: Rows,
    titles: pa.Array | None,
    sold: Vocabulary | None,
) -> Mask:
    """Mask the rows that are empty except for words in the id column, in a table with titles.

    An id that the log has (`sold`) is always an item. `owners` has each row's index in `items`.
    """
    found = np.zeros(len(owners), bool)
    if titles is None or not 0 < titles.null_count < len(titles) / 2 or len(columns) < 3:
        return found
    rows = np.flatnonzero(titles.is_null())
    for column in columns:
        if column is not key and not column.is_nested:
            rows = rows[np.asarray(as_words(column.values.take(rows)).is_null())]
    written = items.ids.take(owners[rows])
    is_heading = np.array(pc.match_substring_regex(written, r"\pL \S|^\D+$"))
    is_heading &= np.bincount(owners)[owners[rows]] == 1
    if sold is not None:
        is_heading &= sold.rows(written) < 0
    found[rows[is_heading]] = True
    return found
