"""Parses timestamps, numbers and date strings to seconds since 1970 (Unix time).

A time without a zone is taken to be in the zone that the user gave, or else in UTC.
"""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin import Cells, Floats, InputError, Mask, Rows
from nearkin_plugins.sources.tables import date_texts
from nearkin_plugins.sources.tables.arrays import is_text
from nearkin_plugins.sources.tables.input_table import Column
from nearkin_plugins.sources.tables.numbers import as_numbers

_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_DATE_AND_HOUR = "%Y%m%d%H"  # as Google Analytics writes them
# Formats of dates in digits alone, each with the factor by which it exceeds a YYYYMMDD number.
_IN_DIGITS = {"%Y%m%d": 1, _DATE_AND_HOUR: 1e2, "%Y%m%d%H%M": 1e4, "%Y%m%d%H%M%S": 1e6}
_EXCEL_1970 = 25_569  # a spreadsheet counts days from the end of 1899
_EXCEL_2064 = 60_000  # day numbers from 1970 up to this one could be a spreadsheet's dates
_DAY = 86_400
_EARLIEST = -30_610_224_000  # the start of the year 1000
_LATEST = 253_402_300_799  # the end of 9999
_YEAR_1 = -62_135_596_800  # what Go and .NET write for a time that is not set
_NUMBER = r"-?\d+([.,]\d*)?([eE]\+?\d+)?"  # with either decimal mark, or as 1.7E+9
_UNSET = r"^(000[01]-|0?1[/.]0?1[/.]0001|-?infinity$)"  # 0000-00-00, 1/1/0001 or infinity
# A clock, and then an offset or a zone's name.
_TEXT_HAS_ZONE = r"(?i)(:\d\d|T\d{2,6})(\.\d+)?( ?[ap]m)? *([-+]\d|z\b|[a-z]{3})"
_FORMAT_HAS_ZONE = r"%z|Z|UTC|GMT"
_REMEDY = "Mend it, give its pattern with --time-format, or give --time none."


def seconds(column: Column, time_format: str | None, zone: str | None = None) -> Floats:
    """The column's times in seconds since 1970, with NaN for missing times."""
    values = column.values
    if pa.types.is_date(values.type) or pa.types.is_timestamp(values.type):
        times = _of_timestamps(values, zone)
    elif time_format in (None, "excel", *_PER_SECOND):
        numbers = as_numbers(column)
        if numbers is not None:
            times = _of_numbers(column, numbers, time_format, zone)
        else:
            times = _of_text(column, time_format, zone)
    else:
        times = _of_pattern(column, str(time_format), zone)
    if (times < 0).any():
        is_unset = abs(times - _YEAR_1) <= _DAY  # in any zone
        times = np.where(is_unset, np.nan, times)
    beyond = (times < _EARLIEST) | (times > _LATEST + 1)
    if beyond.any():
        raise column.error_at(int(beyond.argmax()), f"is not in the years 1000 to 9999. {_REMEDY}")
    return np.minimum(times, _LATEST)  # .NET's last moment rounds up to the year 10000


def _in_zone(clocks: Floats, zone: str | None) -> Floats:
    """Convert local times in `zone`, which were parsed as if UTC, to Unix time.

    An ambiguous time, at the end of daylight saving, takes its first occurrence.
    """
    if zone is None:
        return clocks
    valid = (clocks >= _EARLIEST) & (clocks < _LATEST - _DAY)  # the others mark gaps and errors
    whole = np.floor(clocks[valid]).astype(np.int64)
    try:
        zoned = pc.assume_timezone(
            pa.array(whole, pa.timestamp("s")), zone, ambiguous="earliest", nonexistent="latest"
        )
    except pa.ArrowInvalid:
        raise InputError(
            f"This machine has no rules for the time zone {zone}. Install its package tzdata, or "
            "give --timezone an offset such as +02:00."
        ) from None
    moments = clocks.copy()
    moments[valid] += np.asarray(zoned.cast(pa.int64())) - whole
    return moments


def _of_timestamps(values: pa.ChunkedArray, zone: str | None) -> Floats:
    if pa.types.is_date(values.type):
        values = values.cast(pa.timestamp("ms"))
    ticks = values.cast(pa.int64()).cast(pa.float64(), safe=False)
    times = ticks.to_numpy() / _PER_SECOND[values.type.unit]
    times = np.where(abs(times) > 9e12, np.nan, times)  # the ends of the type stand for infinity
    return times if values.type.tz else _in_zone(times, zone)


def _of_numbers(column: Column, numbers: Floats, unit: str | None, zone: str | None) -> Floats:
    """Convert numeric times. Without a `unit`, infer the unit or digit pattern from their size."""
    if unit == "excel":
        return _in_zone(np.round((numbers - _EXCEL_1970) * _DAY), zone)
    if unit is not None:
        return numbers / _PER_SECOND[unit]
    low = np.fmin.reduce(numbers)
    high = np.fmax.reduce(numbers)
    for pattern, scale in _IN_DIGITS.items():
        if low >= 1900_01_01 * scale and high < 2100_01_01 * scale:
            if pattern == _DATE_AND_HOUR and not _are_dates_and_hours(numbers):
                break  # seconds of the 2030s have the same size
            whole = pa.chunked_array([pa.array(numbers, from_pandas=True)])
            return _of_pattern(replace(column, values=whole), pattern, zone)
    if low > _EXCEL_1970 and high < _EXCEL_2064:
        raise column.error_at(
            int(np.nanargmax(numbers)),
            "could be a spreadsheet's count of days, or seconds. "
            "Give --time-format excel or --time-format s.",
        )
    # 1e11 seconds is the year 5138, and as many milliseconds is 1973.
    per_second = next((n for n in _PER_SECOND.values() if high < 1e11 * n), 1.0)
    if per_second == 1:
        return numbers
    is_before_may_1970 = (numbers > 0) & (numbers < 1e7 * per_second)
    if is_before_may_1970.any():
        raise column.error_at(
            int(np.nanargmax(numbers)),
            "is in another unit than the smallest times. Use one unit, or give --time none.",
        )
    return numbers / per_second


def _are_dates_and_hours(numbers: Floats) -> bool:
    """Whether nearly all the numbers read as YYYYMMDDHH."""
    given = numbers[~np.isnan(numbers)]
    months = given // 10_000 % 100
    days = given // 100 % 100
    hours = given % 100
    are_dates = (months >= 1) & (months <= 12) & (days >= 1) & (days <= 31)
    return bool(np.mean(are_dates & np.isin(hours, range(24))) > 0.9)


def _of_text(column: Column, unit: str | None, zone: str | None) -> Floats:
    times = _of_iso_text(column.values, zone) if unit is None else None
    if times is not None:
        return times
    text, rows = _distinct(column)
    numeric = Cells(text, rows).matching(_NUMBER)
    if numeric.all():
        numbers = np.asarray(pc.replace_substring(text, ",", ".").cast(pa.float64()))
        return _of_numbers(column, numbers[rows], unit, zone)
    if unit is not None or np.mean(numeric[np.asarray(text.is_valid())]) >= 0.5:
        raise column.error_at(int(numeric[rows].argmin()), f"is not a time. {_REMEDY}")
    return _of_dates(column, text, rows, zone)


def _of_dates(column: Column, text: pa.Array, rows: Rows, zone: str | None) -> Floats:
    """Parse dates in an unknown format. `rows` has each cell's index in the distinct `text`."""
    parsed = date_texts.parse(text)
    times = parsed.best()
    problem = f"is not a time, or is not written like the rest. {_REMEDY}"
    _require_parsed(column, parsed.texts, rows, times, problem)
    ambiguous = parsed.ambiguous()
    if ambiguous.any():
        row = int(ambiguous[rows].argmax())
        example = parsed.texts.take([rows[row]])
        day_first = date_texts.fitting_formats(date_texts.DAY_FIRST, example)[0]
        month_first = date_texts.fitting_formats(date_texts.MONTH_FIRST, example)[0]
        raise column.error_at(
            row,
            "could have the day or the month first. "
            f'Give --time-format "{day_first}" or --time-format "{month_first}".',
        )
    if zone is not None:
        times = np.where(_have_zones(parsed.texts), times, _in_zone(times, zone))
    return times[rows]


def _have_zones(text: pa.Array) -> Mask:
    return np.asarray(pc.match_substring_regex(text, _TEXT_HAS_ZONE).fill_null(False))


def with_clocks(dates: Column, clocks: Column, time_format: str | None, zone: str | None) -> Floats:
    """Combine a column of dates, which `time_format` describes, with a column of times of day."""
    days = seconds(dates, time_format)
    hours = clocks.cells()
    text = pc.binary_join_element_wise("1970-01-01", hours.texts.cast(pa.string()), " ")
    parsed = date_texts.parse(text)
    since_midnight = parsed.day_first
    problem = "is not a time of day. Mend it, or remove the column."
    _require_parsed(clocks, parsed.texts, hours.rows, since_midnight, problem)
    moments = days + np.nan_to_num(since_midnight)[hours.rows]
    return np.where(_have_zones(parsed.texts)[hours.rows], moments, _in_zone(moments, zone))


def _of_iso_text(values: pa.ChunkedArray, zone: str | None) -> Floats | None:
    """Parse ISO 8601 text with Arrow's much faster parser. None if any cell does not fit."""
    if not is_text(values.type):
        return None
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        try:
            values[:100].cast(kind)  # a long cast is slow to fail
            return _of_timestamps(values.cast(kind), zone)
        except pa.ArrowInvalid:
            continue
    return None


def _of_pattern(column: Column, pattern: str, zone: str | None) -> Floats:
    import duckdb

    text, rows = _distinct(column)
    try:
        times = date_texts.parse_with_format(text, pattern)
    except duckdb.Error:
        raise InputError(
            f"{pattern} is not a time format. Give a pattern such as %d/%m/%Y %H:%M, "
            "or s, ms, us, ns or excel."
        ) from None
    _require_parsed(column, text, rows, times, f"does not fit the time format {pattern}. {_REMEDY}")
    if not re.search(_FORMAT_HAS_ZONE, pattern):
        times = _in_zone(times, zone)
    return times[rows]


def _distinct(column: Column) -> tuple[pa.Array, Rows]:
    """The column's distinct texts, and each cell's index among them."""
    cells = column.cells()
    return without_unset(cells.texts), cells.rows


def without_unset(text: pa.Array) -> pa.Array:
    """Replace with null the values that databases write for an unset time, such as 0000-00-00."""
    return pc.if_else(pc.match_substring_regex(text, _UNSET), None, text)


def _require_parsed(
    column: Column, text: pa.Array, rows: Rows, times: Floats, problem: str
) -> None:
    unread = np.isnan(times) & np.asarray(text.is_valid())
    if unread.any():
        raise column.error_at(int(unread[rows].argmax()), problem)
