"""The numbers that texts stand for: amounts of money, dates, and true and false."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_CURRENCY = (
    r"(?:[A-Z]{0,2}\p{Sc}|(?i:USD|EUR|GBP|JPY|CNY|INR|CAD|AUD|NZD|CHF|SEK|NOK|DKK|PLN|CZK|HUF|RON"
    r"|TRY|RUB|UAH|BRL|MXN|ARS|CLP|COP|KRW|SGD|HKD|TWD|THB|IDR|MYR|PHP|VND|ZAR|AED|SAR|ILS|kr|zł))"
)
_PRICED = rf"^{_CURRENCY}[\s\x{{a0}}]*|[\s\x{{a0}}]*{_CURRENCY}$"
_GROUPED = r"^-?[1-9]\d{0,2}([., \x{a0}']\d{3})+([.,]\d{1,2})?$"  # thousands, in an amount
_NUMBER = r"^-?(0|[1-9]\d{0,14})(\.\d+|,\d{1,2})?([eE][-+]?\d{1,2})?$"
_DATE = (
    r"^(?P<day>\d{4}-\d\d-\d\d)(?:[T ](?P<hours>[01]\d|2[0-4]):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>\d\d(?:\.\d+)?))?"
    r" ?(?:Z|UTC|(?P<sign>[-+])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?)?$"
)


def quantities(texts: pa.Array | pa.ChunkedArray, *, bare: bool = True) -> NDArray[np.float64]:
    """NaN where a text stands for none, or, without `bare`, is only a number.

    A date is its seconds since 1970, in UTC unless it has a zone. True is 1.
    """
    spellings = pc.unique(texts).drop_null()
    words = pc.index_in(pc.utf8_lower(spellings), pa.array(["false", "no", "true", "yes"]))
    found = pc.coalesce(_amounts(spellings, bare), _dates(spellings), pc.divide(words, 2))
    return np.asarray(found.take(pc.index_in(texts, spellings)).fill_null(np.nan))


def _amounts(texts: pa.Array, bare: bool) -> pa.Array:
    digits = pc.replace_substring_regex(texts, _PRICED, "", max_replacements=1)
    priced = pc.not_equal(digits, texts)
    grouped = pc.and_(priced, pc.match_substring_regex(digits, _GROUPED))
    digits = pc.if_else(
        grouped, pc.replace_substring_regex(digits, r"[^\d-](\d{3})", r"\1"), digits
    )
    readable = pc.and_(pc.match_substring_regex(digits, _NUMBER), pc.or_(priced, bare))
    return pc.replace_substring(pc.if_else(readable, digits, None), ",", ".").cast(pa.float64())


def _dates(texts: pa.Array) -> pa.Array:
    found = pc.extract_regex(texts, _DATE)

    def number(name: str) -> NDArray[np.float64]:
        digits = pc.utf8_lpad(found.field(name).fill_null(""), 1, "0")
        return np.asarray(digits.cast(pa.float64()))

    days = pc.strptime(pc.struct_field(found, "day"), "%Y-%m-%d", "s", error_is_null=True)
    west = np.asarray(pc.equal(found.field("sign"), "-").fill_null(False))
    zone = np.where(west, -1, 1) * (60 * number("zone_hours") + number("zone_minutes"))
    seconds = 60 * (60 * number("hours") + number("minutes") - zone) + number("seconds")
    return pc.add(days.cast(pa.int64()).cast(pa.float64()), seconds)
