"""Finds the rows of totals that spreadsheets add to a table, so that they are not read as data."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin import Mask, Rows, Vocabulary
from nearkin_plugins.sources.tables.ids import EncodedIds
from nearkin_plugins.sources.tables.input_table import Column

# A word for a total in one of several languages, as in `Grand total:` and `Summe (6 Artikel)`.
_TOTALS = (
    r"(?i)^(grand |sub|sub-|sous-|zwischen|gesamt|end)?(totals?|totale|totaal|totalt|sum|summe|"
    r"summa|suma|somme|gesamt|ergebnis|average|razem|итого|всего|合計|合计|总计|합계)"
    r"( (general|général|generale|geral|items|products|value))?\W*(\d+ \pL+\W*)?$"
)
_SUBTOTALS = r"(?i)^(total|summe|subtotal) | (total|ergebnis)$"  # as in `Lamps Total`
_COUNT = r"^\d+( \pL+)?$"  # as in `6 products`
_NO_DIGIT = r"^\D+$"
_FOOTER_ROWS = 3
_FEWEST_ITEMS = 6  # among fewer, one unusual row says nothing


def find(
    columns: Sequence[Column],
    items: Vocabulary,
    item_of_row: Rows,
    titles: pa.Array | None,
    log_ids: Vocabulary | None,
) -> Mask:
    """A mask of the rows of an items table that hold totals.

    Such a row has a word like `Total` for its id, and no real title. An untitled last row whose id
    has no digit also counts, if it sums a column or is unlike all the others. An id that the log
    has (`log_ids`) is always an item. `item_of_row` has each row's place in `items`.
    """
    if titles is None:
        totals = _matching(items.ids, _TOTALS)[item_of_row]
    else:
        totals = np.zeros(len(item_of_row), bool)
        untitled = np.flatnonzero(titles.is_null())
        totals[untitled] = _matching(
            items.ids.take(item_of_row[untitled]), f"{_TOTALS}|{_SUBTOTALS}"
        )
        # In the footer, the title's cell may hold a count instead of being empty.
        last_ids = items.ids.take(item_of_row[-_FOOTER_ROWS:])
        is_count = _matching(titles[-_FOOTER_ROWS:], f"{_COUNT}|{_TOTALS}")
        totals[-_FOOTER_ROWS:] |= _matching(last_ids, _TOTALS) & is_count
        if not titles[-1].is_valid and _matching(last_ids, _NO_DIGIT)[-1] and not totals[-1]:
            stands_out = _stands_out(items, titles) and any(map(_ends_in_a_number, columns))
            totals[-1] = stands_out or any(map(_ends_in_its_sum, columns))
    if log_ids is not None and totals.any():
        totals[totals] = log_ids.rows(items.ids.take(item_of_row[totals])) < 0
    return totals


def in_log(user: EncodedIds, item: EncodedIds) -> Mask:
    """A mask of a log's rows with a word like `Total` for both the user and the item.

    In only one of the two columns, it may be a real name.
    """
    totals: Mask = _matching(item.vocabulary.ids, _TOTALS)[item.rows]
    if totals.any():
        totals &= _matching(user.vocabulary.ids, _TOTALS)[user.rows]
    return totals


def _stands_out(items: Vocabulary, titles: pa.Array) -> bool:
    """Whether just one row lacks a title, and just one id a digit. This works in any language."""
    if titles.null_count > 1 or len(items) < _FEWEST_ITEMS:
        return False
    return bool(_matching(items.ids, _NO_DIGIT).sum() == 1)


def _ends_in_a_number(column: Column) -> bool:
    if column.is_nested:
        return False
    last = replace(column, values=column.values[-1:]).cells()
    return bool(np.isfinite(last.numerals.values(".")).any())


def _ends_in_its_sum(column: Column) -> bool:
    if column.is_nested or not column.values[-1].is_valid:
        return False
    cells = column.cells()
    numbers = cells.numerals.values(cells.numerals.mark)[cells.rows]
    above = np.nan_to_num(numbers[:-1])
    return bool(np.count_nonzero(above) > 2 and np.isclose(above.sum(), numbers[-1]))


def _matching(texts: pa.Array, pattern: str) -> Mask:
    return np.array(pc.match_substring_regex(texts, pattern).fill_null(False))
