"""Finds the rows of an items table that are headings or notes rather than items.

Spreadsheets often have a line such as `Garden tools` above a group of products. `item_rows.py`
leaves these rows out. `item_of_row` has each row's place in `items`, the distinct ids.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin import Mask, Rows, Vocabulary
from nearkin_plugins.sources.tables import names
from nearkin_plugins.sources.tables.attributes import as_trimmed_text
from nearkin_plugins.sources.tables.input_table import Column

_WORDS = r"\pL \S|^\D+$"  # several words, or no digit


def second_header(items: Vocabulary, item_of_row: Rows, titles: pa.Array | None) -> Mask:
    """Mask the first data row if it is a second header.

    Amazon's templates have a row of labels, and then a row of field names such as `item_sku`.
    """
    found = np.zeros(len(item_of_row), bool)
    if titles is not None and titles[0].is_valid:
        title_is_a_heading = bool(names.candidates("title", [titles[0].as_py()]))
        first_id = items.ids[item_of_row[0]].as_py()
        found[0] = title_is_a_heading and names.is_identifier(first_id)
    return found


def find(
    columns: Sequence[Column],
    key: Column,
    items: Vocabulary,
    item_of_row: Rows,
    titles: pa.Array | None,
    log_ids: Vocabulary | None,
) -> Mask:
    """Mask the rows that are empty except for words in the id column, in a table with titles.

    An id that the log has (`log_ids`) is always an item.
    """
    found = np.zeros(len(item_of_row), bool)
    if titles is None or not 0 < titles.null_count < len(titles) / 2 or len(columns) < 3:
        return found
    rows = np.flatnonzero(titles.is_null())
    for column in columns:
        if column is not key and not column.is_nested:
            rows = rows[np.asarray(as_trimmed_text(column.values.take(rows)).is_null())]
    written = items.ids.take(item_of_row[rows])
    is_heading = np.array(pc.match_substring_regex(written, _WORDS))
    rows_per_id = np.bincount(item_of_row)
    is_heading &= rows_per_id[item_of_row[rows]] == 1
    if log_ids is not None:
        is_heading &= log_ids.rows(written) < 0
    found[rows[is_heading]] = True
    return found
