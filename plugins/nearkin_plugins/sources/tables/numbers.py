"""Weights and other numbers, in the spellings that people use."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin import Floats, Mask, Rows
from nearkin_plugins.sources.tables.table import Column, is_text

_GAPS = ["", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", r"\n", "-"]
_SLICE = 2**16
_GROUPING = " '\u00a0\u202f"
_NOT_A_WEIGHT = (
    "is not a weight. Mend it, name another column with --weight, or give --weight none. "
    "If these are types of event, name the column with --event."
)
_NOT_AN_ORDER = (
    "is not a number to order by. Mend it, or name another column with --order. "
    "If these are dates, name the column with --time."
)


def weights(column: Column, decimal: str | None, point_is_decimal: bool) -> Floats:
    """The column as float32, with NaN in its gaps.

    `decimal` is the mark that the user named. With `point_is_decimal`, 1.200 raises no doubt.
    """
    values = _numbers(column, np.float32, decimal, point_is_decimal, _NOT_A_WEIGHT)
    if (endless := np.isinf(values)).any():
        raise column.refusal(int(endless.argmax()), "is too large for a weight. Mend that row.")
    return values


def order(column: Column, decimal: str | None, point_is_decimal: bool) -> Floats:
    """The same for the numbers that order events, as float64."""
    values = _numbers(column, np.float64, decimal, point_is_decimal, _NOT_AN_ORDER)
    if (inexact := np.abs(values) >= 2.0**53).any():
        raise column.refusal(
            int(inexact.argmax()),
            "is too large to tell from the next number. Give --order numbers of at most 15 digits. "
            "If these are times, name the column with --time.",
        )
    return values


def as_numbers(column: Column, dtype: type[np.floating] = np.float64) -> Floats | None:
    """The column with NaN for nulls, or None unless every cell is a plain number."""
    numbers = np.empty(len(column.values), dtype)
    try:
        for start in range(0, len(numbers), _SLICE):  # a long cast is slow to fail
            some = column.values[start : start + _SLICE].cast(pa.float64(), safe=False)
            with np.errstate(over="ignore"):
                numbers[start : start + _SLICE] = some.to_numpy()
    except pa.ArrowException:
        return None
    return numbers


def distinct(column: Column) -> tuple[pa.Array, Rows]:
    """The column's different texts, trimmed and null for a gap, and the one in each cell."""
    coded = pc.dictionary_encode(column.text(), null_encoding="encode").combine_chunks()
    text = pc.utf8_trim_whitespace(coded.dictionary)
    gap = pc.is_in(pc.utf8_lower(text), pa.array(_GAPS))
    return pc.if_else(gap, None, text), coded.indices.to_numpy()


def matching(text: pa.Array, pattern: str) -> Mask:
    """Which texts match as a whole. A gap does."""
    return np.asarray(pc.match_substring_regex(text, f"^({pattern})$").fill_null(True))


def _numbers(
    column: Column,
    dtype: type[np.floating],
    decimal: str | None,
    point_is_decimal: bool,
    problem: str,
) -> Floats:
    """`problem` is what a refusal says of a cell that is no number."""
    is_plain = point_is_decimal or not is_text(column.values.type)
    values = as_numbers(column, dtype) if is_plain else None
    if values is None:
        values = _spelled_numbers(column, decimal, point_is_decimal, problem)
    with np.errstate(over="ignore"):
        return values.astype(dtype, copy=False)


def _spelled_numbers(
    column: Column, decimal: str | None, point_is_decimal: bool, problem: str
) -> Floats:
    """Read the cells with the one decimal mark that makes sense of them all."""
    text, rows = distinct(column)
    for spelling, meaning in (("(?i)^true$", "1"), ("(?i)^false$", "0"), ("^−", "-")):
        text = pc.replace_substring_regex(text, spelling, meaning)
    fits = {mark: matching(text, _number_pattern(mark)) for mark in decimal or ".,"}
    readings = [_parsed(text, mark) for mark, fit in fits.items() if fit.all()]
    if not readings:
        best = max(fits.values(), key=lambda fit: fit[rows].sum())
        raise column.refusal(int(best[rows].argmin()), problem)
    doubtful = np.abs(readings[0] - readings[-1]) > 0
    if point_is_decimal:
        doubtful &= matching(text, ".*,.*")
    if doubtful.any():
        raise column.refusal(
            int(doubtful[rows].argmax()),
            "could hold a decimal mark or a thousands mark. Give --decimal . or --decimal ,",
        )
    return readings[0][rows]


def _number_pattern(mark: str) -> str:
    group = "," if mark == "." else "."
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group}{_GROUPING}]\d{{3}})+)"
    return rf"[-+]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?"


def _parsed(text: pa.Array, mark: str) -> Floats:
    digits = pc.replace_substring_regex(text, rf"^\+|[^-+\deE{mark}]", "")
    return np.asarray(pc.replace_substring(digits, mark, ".").cast(pa.float64()))
