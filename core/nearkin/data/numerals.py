"""Parses numbers and amounts of money, as people in different countries write them.

`1.299` is a fraction in one country and over a thousand in another. So every text is read with both
decimal marks, and the other texts of its column settle which is meant.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Floats, Mask

_CURRENCY = (
    r"(?:[A-Z]{0,3}\p{Sc}|(?i:USD|EUR|GBP|JPY|CNY|INR|CAD|AUD|NZD|CHF|SEK|NOK|DKK|PLN|CZK|HUF|RON"
    r"|TRY|RUB|UAH|BRL|MXN|ARS|CLP|COP|KRW|SGD|HKD|TWD|THB|IDR|MYR|PHP|VND|ZAR|AED|SAR|ILS|BGN|ISK"
    r"|EGP|NGN|KES|PKR|RMB|euros?|zł|kč|lei|(?:kr|rs|rp|s?fr|[ktu]shs?|руб|грн|лв)\.?)|Ft|TL|円|元|원|đ)"
)
_BLANK = r"\s\x{a0}\x{202f}\x{2009}"  # with the no-break and thin spaces that group thousands
# A currency before or after a number. The group keeps the minus of -$5.
_PRICED = rf"^(-?){_CURRENCY}[{_BLANK}]*|[{_BLANK}]*{_CURRENCY}$"
_PERCENT = rf"[{_BLANK}]*[%％]$"
_NO_CENTS = r"(\d)(?:[.,:]| ?/)(?:[-–—]{1,2}|=)$"  # as in 12,- and 12:- and 12/-
_AMOUNT = rf"\d[\d.,'’{_BLANK}]*"  # digits with any marks, as in 1'299.50
_WITH_CENTS = rf"{_AMOUNT}[.,]\d\d"
_UNIT = rf"[{_BLANK}]*{_CURRENCY}[{_BLANK}]*"
# How accounts write debts and zeros. A bare (1,200) may count reviews, and 1990- may be a period.
_ACCOUNTING = {
    rf"^\(({_UNIT}{_AMOUNT}|{_AMOUNT}{_UNIT}|{_WITH_CENTS})\)$": r"-\1",  # ($5.00)
    rf"^({_UNIT})\(({_AMOUNT})\)$": r"-\1\2",  # $(5.00)
    rf"^\(({_AMOUNT})\)({_UNIT})$": r"-\1\2",  # (5,00) €
    rf"^((?:{_UNIT})?{_WITH_CENTS})-({_UNIT})?$": r"-\1\2",  # 5,00-
    rf"^({_UNIT})[-–—]$": r"\10",  # $ -
    rf"^[-–—]({_UNIT})$": r"0\1",  # - €
}
_CODE = r"^-?(0\d|\d{16})|^\+\d{7}"  # a postcode, more digits than a float holds, a phone number
_AGREEING = 0.9  # the share of a column's unambiguous texts that must use one mark


@dataclass(frozen=True, eq=False)
class Numerals:
    """Some texts, read with each decimal mark. NaN is a text that is no number with that mark."""

    by_mark: dict[str, Floats]
    priced: Mask  # the texts with a currency, or with a dash for their cents
    percentages: Mask
    codes: Mask  # the texts whose digits would not survive as a number

    @classmethod
    def of(cls, texts: pa.Array) -> Self:
        texts = _without_accounting(_with_ascii_digits(texts.fill_null("")))
        unpriced = pc.replace_substring_regex(texts, _PRICED, r"\1")
        bare = pc.replace_substring_regex(unpriced, _PERCENT, "")
        digits = pc.replace_substring_regex(bare, _NO_CENTS, r"\1")
        had_currency = pc.not_equal(unpriced, texts)
        had_dash_for_cents = pc.not_equal(digits, bare)
        return cls(
            by_mark={mark: _parse(digits, mark) for mark in ".,"},
            priced=np.asarray(pc.or_(had_currency, had_dash_for_cents)),
            percentages=np.asarray(pc.not_equal(bare, unpriced)),
            codes=np.asarray(pc.match_substring_regex(digits, _CODE)),
        )

    @property
    def have_units(self) -> Mask:
        return np.asarray(self.priced | self.percentages)

    @property
    def doubtful(self) -> Mask:
        """The texts such as 1.299, which are another number with each mark, and have no unit."""
        with np.errstate(invalid="ignore"):
            readings_differ = np.abs(self.by_mark["."] - self.by_mark[","]) > 0  # false for NaN
        return np.asarray(readings_differ & ~self.have_units)

    @property
    def mark(self) -> str | None:
        """The decimal mark of the texts that can be read with only one, if they agree."""
        with_point = np.isfinite(self.by_mark["."])
        with_comma = np.isfinite(self.by_mark[","])
        votes = {".": (with_point & ~with_comma).sum(), ",": (with_comma & ~with_point).sum()}
        total = sum(votes.values())
        return next((mark for mark, count in votes.items() if count > _AGREEING * total), None)

    @property
    def as_thousands(self) -> Floats:
        """Each text's number, taking the mark of an ambiguous text to group thousands."""
        point = self.by_mark["."]
        comma = self.by_mark[","]
        return np.where(np.isnan(point) | (np.abs(comma) > np.abs(point)), comma, point)

    @property
    def _as_decimals(self) -> Floats:
        """Each text's number, taking the mark of an ambiguous text to be a decimal mark."""
        point = self.by_mark["."]
        comma = self.by_mark[","]
        return np.where(np.isnan(point) | (np.abs(comma) < np.abs(point)), comma, point)

    def values(self, mark: str | None) -> Floats:
        """Each text's number, or NaN. `mark` is the decimal mark for the `doubtful` texts.

        Without a mark, 1.299 is read as a fraction and 1,299 is NaN.
        """
        point = self.by_mark["."]
        if mark is None:
            has_point = np.abs(point) < np.abs(self.by_mark[","])  # 1.299 is less than 1299
            if_doubtful = np.where(has_point, point, np.nan)
        else:
            if_doubtful = self.by_mark[mark]
        # Prices have no third decimal, so $1.299 is thousands. Percentages are seldom so large.
        numbers = np.where(self.doubtful, if_doubtful, self.as_thousands)
        numbers = np.where(self.percentages, self._as_decimals, numbers)
        return np.where(self.codes | np.isinf(numbers), np.nan, numbers)


def _with_ascii_digits(texts: pa.Array) -> pa.Array:
    """Replace full-width digits and the Unicode minus sign with their ASCII forms."""
    if pc.all(pc.string_is_ascii(texts)).as_py():
        return texts
    has_wide_digit = pc.match_substring_regex(texts, "[０-９]")
    texts = pc.if_else(has_wide_digit, pc.utf8_normalize(texts, "NFKC"), texts)
    return pc.replace_substring(texts, "−", "-")


def _without_accounting(texts: pa.Array) -> pa.Array:
    """`($5.00)` and `5,00-` get a minus in front, and `€ -` is 0."""
    has_bracket_or_dash = pc.match_substring_regex(texts, r"[(–—]|-(\D|$)")  # but not -5
    if not pc.any(has_bracket_or_dash).as_py():
        return texts
    for pattern, replacement in _ACCOUNTING.items():
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts


def _parse(texts: pa.Array, mark: str) -> Floats:
    """Parse the texts with this decimal mark. The other mark may group thousands, or lakhs."""
    fitting = pc.if_else(pc.match_substring_regex(texts, _number_pattern(mark)), texts, None)
    ungrouped = pc.replace_substring_regex(fitting, rf"^\+|[^-+\deE{mark}]", "")
    return np.asarray(pc.replace_substring(ungrouped, mark, ".").cast(pa.float64()))


def _number_pattern(mark: str) -> str:
    group = "," if mark == "." else r"\."
    thousands = rf"[1-9]\d{{0,2}}([{group}'’{_BLANK}]\d{{3}})+"  # 1,234,567
    lakhs = rf"[1-9]\d?({group}\d\d)+{group}\d{{3}}" if mark == "." else thousands  # 12,34,567
    whole_part = rf"(\d+|{thousands}|{lakhs})"
    exponent = r"([eE][-+]?\d+)?"
    return rf"^[-+]?({whole_part}([{mark}]\d*)?|[{mark}]\d+){exponent}$"
