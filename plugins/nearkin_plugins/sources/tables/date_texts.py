"""Parses dates that are written as text in an unknown format, by trying many formats in DuckDB.

A date such as 03/04/2024 has two readings. Both are returned, and the caller decides whether the
rest of the column settles the matter. Times are seconds since 1970, with NaN for unparsed texts.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin import Floats, Mask
from nearkin_plugins.sources import engine
from nearkin_plugins.sources.tables import time_words

_SAMPLED_TEXTS = 20  # on which all formats are tried at a time
_ZONE_SUFFIXES = {  # as Go, JavaScript, Java and SQL write them
    # GMT+0100 (Central European Time) → +01:00
    r" (?:GMT)?([-+]\d\d):?(\d\d)( [-+A-Z]\w+( m=.*)?| \(.*\))$": r"\1:\2",
    # 2024-03-14T09:30+01:00[Europe/Paris] → 2024-03-14T09:30+01:00
    r"^(\d{4}-\S+[ T][\d:.]+) ?(Z|[-+]\d\d:\d\d)(\[.*\])?$": r"\1\2",
}
_YEAR_FIRST_SQL = (
    r"CASE WHEN regexp_matches(text, '^\d{4}[-/]') THEN try_cast(text AS TIMESTAMPTZ) END"
)


def _with_year_and_clock(*starts: str) -> list[str]:
    """The formats that continue these starts with a year, and optionally a clock and a zone."""
    clocks = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%n", "%I:%M %p", "%I:%M:%S %p")
    ends = [
        f"{gap}{clock}{zone}"
        for clock in clocks
        for gap in (" ", ", ")
        for zone in ("", " %z", "%z", " %Z")
    ]
    # %Y would take 24 for the year 24, so %y goes first.
    return [start + year + end for start in starts for year in ("%y", "%Y") for end in ("", *ends)]


_UNAMBIGUOUS = [
    *_with_year_and_clock("%d.%m.", "%m %d, ", "%d %b ", "%d %B ", "%d-%b-", "%b %d, ", "%B %d, "),
    *_with_year_and_clock("%b %d ", "%B %d ", "%A, %B %d, ", "%a, %d %b "),
    *("%a %b %d %H:%M:%S %z %Y", "%a %b %d %H:%M:%S %Y", "%d/%b/%Y:%H:%M:%S %z"),
    *("%a %b %d %H:%M:%S %Z %Y", "%a %b %d %Y %H:%M:%S%z"),
    *("%Y.%m.%d", "%Y.%m.%d %H:%M:%S", "%Y-%m-%d %H", "%Y-%m-%d %I:%M %p", "%Y-%m-%d %I:%M:%S %p"),
    *("%Y-%m-%d %I:%M %p %z", "%Y-%m-%d %I:%M:%S %p %z", "%Y-%m-%d %H:%M %z", "%Y%m%d %H:%M:%S"),
    *("%Y-%m-%d %H:%M:%S %z", "%Y-%m-%dT%H:%M%z", "%Y-%m-%dT%H:%MZ", "%Y%m%dT%H%M%SZ", "%Y-%m"),
    *("%Y%m%d %H:%M", "%Y%m%d %H%M%S", "%Y%m%dT%H%M%S"),
]
DAY_FIRST = _with_year_and_clock("%d/%m/", "%d-%m-")
MONTH_FIRST = _with_year_and_clock("%m/%d/", "%m-%d-")


@dataclass(frozen=True)
class ParsedDates:
    texts: pa.Array  # as they were parsed, with normalized zones and words
    day_first: Floats
    month_first: Floats

    def best(self) -> Floats:
        """The reading that parses more of the texts."""
        return min(self.day_first, self.month_first, key=lambda times: np.isnan(times).sum())

    def ambiguous(self) -> Mask:
        """The texts whose readings differ. None are, if some text fits only one reading."""
        if not np.array_equal(np.isnan(self.day_first), np.isnan(self.month_first)):
            return np.zeros(len(self.texts), bool)
        return np.abs(self.day_first - self.month_first) > 0


def parse(texts: pa.Array) -> ParsedDates:
    """Parse the texts as they are, and then translate and parse those that fit no format."""
    parsed = _parse_english(texts)
    unread = np.isnan(parsed.day_first) & np.isnan(parsed.month_first)
    unread &= np.asarray(parsed.texts.is_valid())
    if not unread.any():
        return parsed
    translated = _parse_english(time_words.in_plain_english(parsed.texts.filter(unread)))
    parsed.day_first[unread] = translated.day_first
    parsed.month_first[unread] = translated.month_first
    texts = pc.replace_with_mask(parsed.texts, pa.array(unread), translated.texts)
    return ParsedDates(texts, parsed.day_first, parsed.month_first)


def parse_with_format(texts: pa.Array, time_format: str) -> Floats:
    return _seconds(f"try_strptime(text, {engine.literal(time_format)})", texts)


def fitting_formats(formats: list[str], texts: pa.Array) -> list[str]:
    """The formats that fit any of the texts."""
    tests = [f"count(try_strptime(text, {engine.literal(form)}))" for form in formats]
    counts = _select(f"[{', '.join(tests)}]", texts)[0].as_py()
    return [form for form, count in zip(formats, counts, strict=True) if count]


def _parse_english(texts: pa.Array) -> ParsedDates:
    texts = time_words.without_zone_names(texts)
    for pattern, replacement in _ZONE_SUFFIXES.items():
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    times = _fill_gaps(_seconds(_YEAR_FIRST_SQL, texts), texts, _UNAMBIGUOUS)
    day_first = _fill_gaps(times, texts, DAY_FIRST)
    month_first = _fill_gaps(times, texts, MONTH_FIRST)
    return ParsedDates(texts, day_first, month_first)


def _fill_gaps(times: Floats, texts: pa.Array, formats: list[str]) -> Floats:
    """A copy of `times` in which the unparsed texts are read by whichever formats fit them.

    Trying every format on every text would be slow, so a sample picks the formats in each round.
    """
    times = times.copy()
    tried = ~np.asarray(texts.is_valid())
    unread = np.flatnonzero(np.isnan(times) & ~tried)
    while len(unread):
        sample = unread[:: len(unread) // _SAMPLED_TEXTS + 1]
        tried[sample] = True
        fitting = fitting_formats(formats, texts.take(sample))
        if not fitting:
            break
        listed = ", ".join(map(engine.literal, fitting))
        times[unread] = _seconds(f"try_strptime(text, [{listed}])", texts.take(unread))
        unread = np.flatnonzero(np.isnan(times) & ~tried)
    return times


def _seconds(timestamp_sql: str, texts: pa.Array) -> Floats:
    return np.asarray(_select(f"epoch({timestamp_sql})", texts).to_numpy())


def _select(expression: str, texts: pa.Array) -> pa.ChunkedArray:
    """Evaluate a SQL expression, in which the column `text` holds the texts."""
    with engine.connect() as database:
        database.register("cells", pa.table({"text": texts}))
        return database.sql(f"SELECT {expression} FROM cells").to_arrow_table().column(0)
