"""Parses timestamps, numbers and date strings to seconds since 1970 (Unix time).

A time without a zone is taken to be in the zone that the user gave, or else in UTC.
"""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin import Cells, Floats, InputError, Rows
from nearkin_plugins.sources import engine
from nearkin_plugins.sources.tables import time_words
from nearkin_plugins.sources.tables.input_table import Column, is_text
from nearkin_plugins.sources.tables.numbers import as_numbers

_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_DATE_AND_HOUR = "%Y%m%d%H"  # as Google Analytics writes them
_IN_DIGITS = {"%Y%m%d": 1, _DATE_AND_HOUR: 1e2, "%Y%m%d%H%M": 1e4, "%Y%m%d%H%M%S": 1e6}
_EXCEL_1970 = 25_569  # a spreadsheet counts days from the end of 1899
_EARLIEST = -30_610_224_000  # the start of the year 1000
_LATEST = 253_402_300_799  # the end of 9999
_YEAR_1 = -62_135_596_800  # what Go and .NET write for a time that is not set
_UNSET = r"^(000[01]-|0?1[/.]0?1[/.]0001|-?infinity$)"
_ZONES = {  # as Go, JavaScript, Java and SQL write them
    r" (?:GMT)?([-+]\d\d):?(\d\d)( [-+A-Z]\w+( m=.*)?| \(.*\))$": r"\1:\2",
    r"^(\d{4}-\S+[ T][\d:.]+) ?(Z|[-+]\d\d:\d\d)(\[.*\])?$": r"\1\2",
}
# A clock, and then an offset or a zone's name.
_NAMES_ZONE = r"(?i)(:\d\d|T\d{2,6})(\.\d+)?( ?[ap]m)? *([-+]\d|z\b|[a-z]{3})"
_PATTERN_NAMES_ZONE = r"%z|Z|UTC|GMT"
_REMEDY = "Mend it, give its pattern with --time-format, or give --time none."


def _patterns(*dates: str) -> list[str]:
    clocks = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%n", "%I:%M %p", "%I:%M:%S %p")
    ends = [
        f"{gap}{c}{zone}"
        for c in clocks
        for gap in (" ", ", ")
        for zone in ("", " %z", "%z", " %Z")
    ]
    # %Y would take 24 for the year 24, so %y goes first.
    return [date + year + end for date in dates for year in ("%y", "%Y") for end in ("", *ends)]


_CLEAR = [
    *_patterns("%d.%m.", "%m %d, ", "%d %b ", "%d %B ", "%d-%b-", "%b %d, ", "%B %d, "),
    *_patterns("%b %d ", "%B %d ", "%A, %B %d, ", "%a, %d %b "),
    *("%a %b %d %H:%M:%S %z %Y", "%a %b %d %H:%M:%S %Y", "%d/%b/%Y:%H:%M:%S %z"),
    *("%a %b %d %H:%M:%S %Z %Y", "%a %b %d %Y %H:%M:%S%z"),
    *("%Y.%m.%d", "%Y.%m.%d %H:%M:%S", "%Y-%m-%d %H", "%Y-%m-%d %I:%M %p", "%Y-%m-%d %I:%M:%S %p"),
    *("%Y-%m-%d %I:%M %p %z", "%Y-%m-%d %I:%M:%S %p %z", "%Y-%m-%d %H:%M %z", "%Y%m%d %H:%M:%S"),
    *("%Y-%m-%d %H:%M:%S %z", "%Y-%m-%dT%H:%M%z", "%Y-%m-%dT%H:%MZ", "%Y%m%dT%H%M%SZ", "%Y-%m"),
    *("%Y%m%d %H:%M", "%Y%m%d %H%M%S", "%Y%m%dT%H%M%S"),
]
_DAY_FIRST = _patterns("%d/%m/", "%d-%m-")
_MONTH_FIRST = _patterns("%m/%d/", "%m-%d-")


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
    times = np.where(abs(times - _YEAR_1) <= 86_400, np.nan, times) if (times < 0).any() else times
    beyond = (times < _EARLIEST) | (times > _LATEST + 1)
    if beyond.any():
        raise column.refusal(int(beyond.argmax()), f"is not in the years 1000 to 9999. {_REMEDY}")
    return np.minimum(times, _LATEST)  # .NET's last moment rounds up to the year 10000


def _in_zone(clocks: Floats, zone: str | None) -> Floats:
    """Convert local times in `zone`, which were parsed as if UTC, to Unix time.

    An ambiguous time, at the end of daylight saving, takes its first occurrence.
    """
    if zone is None:
        return clocks
    valid = (clocks >= _EARLIEST) & (clocks < _LATEST - 86_400)  # the others mark gaps and errors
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
        return _in_zone(np.round((numbers - _EXCEL_1970) * 86_400), zone)
    if unit is not None:
        return numbers / _PER_SECOND[unit]
    low = np.fmin.reduce(numbers)
    high = np.fmax.reduce(numbers)
    for pattern, scale in _IN_DIGITS.items():
        if low >= 19_000_101 * scale and high < 21_000_101 * scale:
            if pattern == _DATE_AND_HOUR and not _are_dates_and_hours(numbers):
                break  # seconds of the 2030s have the same size
            whole = pa.chunked_array([pa.array(numbers, from_pandas=True)])
            return _of_pattern(replace(column, values=whole), pattern, zone)
    if low > _EXCEL_1970 and high < 60_000:
        raise column.refusal(
            int(np.nanargmax(numbers)),
            "could be a spreadsheet's count of days, or seconds. "
            "Give --time-format excel or --time-format s.",
        )
    # 1e11 seconds is the year 5138, and as many milliseconds is 1973.
    per_second = next((n for n in _PER_SECOND.values() if high < 1e11 * n), 1.0)
    if per_second == 1:
        return numbers
    if ((numbers > 0) & (numbers < 1e7 * per_second)).any():
        raise column.refusal(
            int(np.nanargmax(numbers)),
            "is in another unit than the smallest times. Use one unit, or give --time none.",
        )
    return numbers / per_second


def _are_dates_and_hours(numbers: Floats) -> bool:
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
    numeric = Cells(text, rows).matching(r"-?\d+([.,]\d*)?([eE]\+?\d+)?")
    if numeric.all():
        numbers = np.asarray(pc.replace_substring(text, ",", ".").cast(pa.float64()))
        return _of_numbers(column, numbers[rows], unit, zone)
    if unit is not None or np.mean(numeric[np.asarray(text.is_valid())]) >= 0.5:
        raise column.refusal(int(numeric[rows].argmin()), f"is not a time. {_REMEDY}")
    text, readings = read_both_ways(text)
    best = min(readings, key=lambda times: np.isnan(times).sum())
    _check(column, text, rows, best, f"is not a time, or is not written like the rest. {_REMEDY}")
    differ = abs(readings[0] - readings[1]) > 0
    if np.array_equal(*np.isnan(readings)) and differ.any():
        row = int(differ[rows].argmax())
        day, month = (_fitting(p, text.take([rows[row]]))[0] for p in (_DAY_FIRST, _MONTH_FIRST))
        raise column.refusal(
            row,
            "could have the day or the month first. "
            f'Give --time-format "{day}" or --time-format "{month}".',
        )
    if zone is not None:
        names_zone = pc.match_substring_regex(text, _NAMES_ZONE).fill_null(False)
        best = np.where(names_zone, best, _in_zone(best, zone))
    return best[rows]


def read_both_ways(text: pa.Array) -> tuple[pa.Array, list[Floats]]:
    """The normalized texts, and their times parsed day first and month first. NaN if unparsed."""
    text = _with_offsets(text)
    readings = _readings(text)
    unread = np.isnan(readings).all(axis=0) & np.asarray(text.is_valid())
    if unread.any():
        plain = _with_offsets(time_words.in_plain_english(text.filter(unread)))
        text = pc.replace_with_mask(text, pa.array(unread), plain)
        for times, more in zip(readings, _readings(plain), strict=True):
            times[unread] = more
    return text, readings


def _with_offsets(text: pa.Array) -> pa.Array:
    text = time_words.without_zone_names(text)
    for written, usual in _ZONES.items():
        text = pc.replace_substring_regex(text, written, usual)
    return text


def _readings(text: pa.Array) -> list[Floats]:
    iso = r"CASE WHEN regexp_matches(text, '^\d{4}[-/]') THEN try_cast(text AS TIMESTAMPTZ) END"
    clear = _filled(text, _evaluate(iso, text), _CLEAR)
    return [_filled(text, clear, patterns) for patterns in (_DAY_FIRST, _MONTH_FIRST)]


def with_clocks(dates: Column, clocks: Column, time_format: str | None, zone: str | None) -> Floats:
    """Combine a column of dates, which `time_format` describes, with a column of times of day."""
    days = seconds(dates, time_format)
    hours = clocks.cells()
    text = pc.binary_join_element_wise("1970-01-01", hours.texts.cast(pa.string()), " ")
    text, readings = read_both_ways(text)
    since_midnight = readings[0]
    problem = "is not a time of day. Mend it, or remove the column."
    _check(clocks, text, hours.rows, since_midnight, problem)
    moments = days + np.nan_to_num(since_midnight)[hours.rows]
    names_zone = np.asarray(pc.match_substring_regex(text, _NAMES_ZONE).fill_null(False))
    return np.where(names_zone[hours.rows], moments, _in_zone(moments, zone))


def _of_iso_text(values: pa.ChunkedArray, zone: str | None) -> Floats | None:
    """Parse ISO 8601 text with Arrow's much faster parser. None if any cell does not fit."""
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")) if is_text(values.type) else ():
        try:
            values[:100].cast(kind)
            return _of_timestamps(values.cast(kind), zone)
        except pa.ArrowInvalid:
            continue
    return None


def _of_pattern(column: Column, pattern: str, zone: str | None) -> Floats:
    import duckdb

    text, rows = _distinct(column)
    try:
        times = _evaluate(f"try_strptime(text, {engine.literal(pattern)})", text)
    except duckdb.Error:
        raise InputError(
            f"{pattern} is not a time format. Give a pattern such as %d/%m/%Y %H:%M, "
            "or s, ms, us, ns or excel."
        ) from None
    _check(column, text, rows, times, f"does not fit the time format {pattern}. {_REMEDY}")
    if not re.search(_PATTERN_NAMES_ZONE, pattern):
        times = _in_zone(times, zone)
    return times[rows]


def _distinct(column: Column) -> tuple[pa.Array, Rows]:
    cells = column.cells()
    return without_unset(cells.texts), cells.rows


def without_unset(text: pa.Array) -> pa.Array:
    """Replace with null the values that databases write for an unset time, such as 0000-00-00."""
    return pc.if_else(pc.match_substring_regex(text, _UNSET), None, text)


def _check(column: Column, text: pa.Array, rows: Rows, times: Floats, problem: str) -> None:
    unread = np.isnan(times) & np.asarray(text.is_valid())
    if unread.any():
        raise column.refusal(int(unread[rows].argmax()), problem)


def _filled(text: pa.Array, times: Floats, patterns: list[str]) -> Floats:
    """`times`, with its unread texts read by whichever of the patterns fit them."""
    times = times.copy()
    tried = ~np.asarray(text.is_valid())
    left = np.flatnonzero(np.isnan(times) & ~tried)
    while len(left):
        sample = left[:: len(left) // 20 + 1]
        tried[sample] = True
        fitting = _fitting(patterns, text.take(sample))
        if not fitting:
            break
        listed = ", ".join(map(engine.literal, fitting))
        times[left] = _evaluate(f"try_strptime(text, [{listed}])", text.take(left))
        left = np.flatnonzero(np.isnan(times) & ~tried)
    return times


def _fitting(patterns: list[str], text: pa.Array) -> list[str]:
    """The patterns that fit any of the texts."""
    tests = [f"count(try_strptime(text, {engine.literal(pattern)}))" for pattern in patterns]
    counts = _select(f"[{', '.join(tests)}]", text)[0].as_py()
    return [pattern for pattern, count in zip(patterns, counts, strict=True) if count]


def _evaluate(timestamp: str, text: pa.Array) -> Floats:
    """The seconds of a SQL expression over `text`, with NaN where it is null."""
    return np.asarray(_select(f"epoch({timestamp})", text).to_numpy())


def _select(expression: str, text: pa.Array) -> pa.ChunkedArray:
    with engine.connect() as database:
        database.register("cells", pa.table({"text": text}))
        return database.sql(f"SELECT {expression} FROM cells").to_arrow_table().column(0)
