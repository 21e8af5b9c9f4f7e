"""Parses attribute texts into numbers: amounts, percentages, dates, and true and false.

Exports write such values as text, as in `$9.50` or `2024-03-14`. As numbers they can be filtered by
range, and binned for the items' text similarity.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.data.numerals import Numerals

_TRUE = (
    "true yes t y wahr ja j vrai oui verdadero sí si sì s vero verdadeiro sim waar sant tak prawda "
    "ano evet igen kyllä да истина はい あり 有 是 예 ○ ◯ 〇 ✓ ✔"
)
_FALSE = (
    "false no f n falsch nein faux non falso não onwaar nee falskt nej nei nie fałsz "
    "ne hayır nem ei нет ложь いいえ なし 無 否 아니오 × ✕ ✗ ✘"
)
_TRUTHS = dict.fromkeys(_TRUE.split(), 1.0) | dict.fromkeys(_FALSE.split(), 0.0)
_SURE_TRUTHS = {word: _TRUTHS[word] for word in ("true", "yes", "false", "no")}
_ISO_DATE = (
    r"^(?P<day>\d{4}-\d\d?-\d\d?)(?:[T ](?P<hours>[01]?\d|2[0-4]):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>\d\d(?:\.\d+)?))?"
    r" ?(?:Z|UTC|(?P<sign>[-+])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?)?$"
)
# Rewrites 2024/03/14 and 14.03.2024 as ISO dates.
_TO_ISO = {r"^(\d{4})/(\d\d?)/": r"\1-\2-", r"^(\d\d)\.(\d\d)\.(\d{4})": r"\3-\2-\1"}
_YEAR_OR_MONTH = re.compile(r"(?P<year>(1[89]|2[01])\d\d)(-(?P<month>0[1-9]|1[0-2]))?")
_MOSTLY = 0.8  # the share of a column's texts that must parse, for it to hold quantities
_SAMPLE = 2000  # the most texts of a column that are looked at to tell its kind


def quantities(texts: pa.Array | pa.ChunkedArray, *, bare: bool = True) -> NDArray[np.float64]:
    """Parse texts into numbers, with NaN for failures. Without `bare`, an amount needs a unit.

    A date is its seconds since 1970, in UTC unless it has a zone. True is 1.
    """
    spellings = pc.unique(texts).drop_null()
    found = pc.coalesce(_dates(spellings), _truths(spellings))
    if found.null_count:
        found = pc.coalesce(found, _amounts(spellings, bare))
    return np.asarray(found.take(pc.index_in(texts, spellings)).fill_null(np.nan))


def quantity(text: str) -> float | None:
    """The number that one text stands for, as it would in a table."""
    [number] = quantities(pa.array([text.strip().encode(errors="replace")]).cast(pa.string()))
    return None if np.isnan(number) else float(number)


def as_day(value: str | float) -> str | None:
    """The first day of a year (`2024`) or a month (`2024-05`). None for any other value."""
    partial = _YEAR_OR_MONTH.fullmatch(str(value).strip().removesuffix(".0"))
    return f"{partial['year']}-{partial['month'] or '01'}-01" if partial else None


def are_quantities(texts: pa.Array | pa.ChunkedArray) -> bool:
    """Whether most of a column's texts stand for numbers."""
    given = texts.drop_null()
    sample = given.take(np.arange(0, len(given), len(given) // _SAMPLE + 1))
    if not len(sample) or pc.all(pc.ascii_is_decimal(sample)).as_py():  # codes, such as postcodes
        return False
    return bool(np.isfinite(quantities(sample)).sum() >= _MOSTLY * len(sample))


def kind_of(texts: pa.ChunkedArray) -> str:
    """What most texts of a column of quantities are: dates, truths or amounts."""
    sample = texts.drop_null()[:_SAMPLE].combine_chunks()
    unread = {
        "dates": _dates(sample).null_count,
        "truths": _truths(sample).null_count,
        "amounts": _amounts(sample, bare=True).null_count,
    }
    return min(unread, key=unread.__getitem__)


def _amounts(texts: pa.Array, bare: bool) -> pa.Array:
    numerals = Numerals.of(texts)
    numbers = numerals.values(numerals.mark)
    return pa.array(numbers, mask=np.isnan(numbers) | ~(numerals.have_units | bare))


def _truths(texts: pa.Array) -> pa.Array:
    """Parse words for true and false into 1 and 0, with null for other texts.

    If the column has other short words, only true, false, yes and no count: `F` and `SI` are then
    likely a sex and a country.
    """
    words = pc.utf8_lower(texts)
    short = words.filter(pc.match_substring_regex(words, r"^\pL{1,2}$"))
    truths = _TRUTHS if _TRUTHS.keys() >= set(short.to_pylist()) else _SURE_TRUTHS
    return pa.array(truths.values()).take(pc.index_in(words, pa.array(truths.keys())))


def _dates(texts: pa.Array) -> pa.Array:
    """Parse ISO dates to seconds since 1970, with null for other texts."""
    for pattern, replacement in _TO_ISO.items():
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    found = pc.extract_regex(texts, _ISO_DATE)

    def number(name: str) -> NDArray[np.float64]:
        digits = pc.utf8_lpad(found.field(name).fill_null(""), 1, "0")
        return np.asarray(digits.cast(pa.float64()))

    days = pc.strptime(pc.struct_field(found, "day"), "%Y-%m-%d", "s", error_is_null=True)
    west = np.asarray(pc.equal(found.field("sign"), "-").fill_null(False))
    zone = np.where(west, -1, 1) * (60 * number("zone_hours") + number("zone_minutes"))
    seconds = 60 * (60 * number("hours") + number("minutes") - zone) + number("seconds")
    return pc.add(days.cast(pa.int64()).cast(pa.float64()), seconds)
