"""Parses a log's weight and order columns. A cell that is not a number raises an error.

A weight is a number such as a rating or a quantity. An order column gives the sequence of events
where it is not a time.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin import Cells, Floats
from nearkin_plugins.sources.tables.arrays import is_text
from nearkin_plugins.sources.tables.input_table import Column

_CELLS_PER_CAST = 2**16  # that are converted to numbers at a time
_NOT_A_WEIGHT = (
    "is not a weight. Mend it, name another column with --weight, or give --weight none. "
    "If these are types of event, name the column with --event."
)
_NOT_AN_ORDER = (
    "is not a number to order by. Mend it, or name another column with --order. "
    "If these are dates, name the column with --time."
)


def weights(column: Column, decimal: str | None, point_is_decimal: bool) -> Floats:
    """The column as float32, with NaN for empty cells.

    `decimal` is the decimal mark that the user named. With `point_is_decimal`, 1.200 is read as 1.2
    instead of being refused as ambiguous.
    """
    values = _numbers(column, np.float32, decimal, point_is_decimal, _NOT_A_WEIGHT)
    if (is_infinite := np.isinf(values)).any():
        raise column.error_at(
            int(is_infinite.argmax()), "is too large for a weight. Mend that row."
        )
    return values


def order(column: Column, decimal: str | None, point_is_decimal: bool) -> Floats:
    """As `weights`, for the column that orders events, and as float64."""
    values = _numbers(column, np.float64, decimal, point_is_decimal, _NOT_AN_ORDER)
    if (inexact := np.abs(values) >= 2.0**53).any():
        raise column.error_at(
            int(inexact.argmax()),
            "is too large to tell from the next number. Give --order numbers of at most 15 digits. "
            "If these are times, name the column with --time.",
        )
    return values


def as_numbers(column: Column, dtype: type[np.floating] = np.float64) -> Floats | None:
    """The column with NaN for nulls, or None unless every cell is a plain number."""
    numbers = np.empty(len(column.values), dtype)
    try:
        for start in range(0, len(numbers), _CELLS_PER_CAST):  # a long cast is slow to fail
            some = column.values[start : start + _CELLS_PER_CAST].cast(pa.float64(), safe=False)
            with np.errstate(over="ignore"):
                numbers[start : start + _CELLS_PER_CAST] = some.to_numpy()
    except pa.ArrowException:
        return None
    return numbers


def _numbers(
    column: Column,
    dtype: type[np.floating],
    decimal: str | None,
    point_is_decimal: bool,
    problem: str,
) -> Floats:
    """Parse the column as `dtype`. `problem` is the error text for a cell that is not a number."""
    is_plain = point_is_decimal or not is_text(column.values.type)
    values = as_numbers(column, dtype) if is_plain else None
    if values is None:
        values = _parse_formatted(column, decimal, point_is_decimal, problem)
    with np.errstate(over="ignore"):
        return values.astype(dtype, copy=False)


def _parse_formatted(
    column: Column, decimal: str | None, point_is_decimal: bool, problem: str
) -> Floats:
    """Parse numbers such as `1.234,5` and `$3`, with the one decimal mark that fits every cell."""
    written = column.cells()
    text = pc.replace_substring_regex(written.texts, "(?i)^true$", "1")
    cells = Cells(pc.replace_substring_regex(text, "(?i)^false$", "0"), written.rows)
    numerals = cells.numerals
    possible_marks = [decimal] if decimal else [".", ","]
    fits = {mark: ~np.isnan(numerals.by_mark[mark]) | ~cells.filled for mark in possible_marks}
    marks = [mark for mark, fit in fits.items() if fit.all()]
    if not marks:
        best = max(fits.values(), key=lambda fit: fit[cells.rows].sum())
        raise column.error_at(int(best[cells.rows].argmin()), problem)
    if len(marks) == 1:
        return numerals.by_mark[marks[0]][cells.rows]
    # Both marks fit every cell, so the ambiguous cells, such as 1,200, cannot be settled.
    doubtful = numerals.doubtful
    if point_is_decimal:
        doubtful &= cells.matching(".*,.*")
    if doubtful.any():
        raise column.error_at(
            int(doubtful[cells.rows].argmax()),
            "could hold a decimal mark or a thousands mark. Give --decimal . or --decimal ,",
        )
    return np.where(numerals.priced, numerals.as_thousands, numerals.by_mark["."])[cells.rows]
