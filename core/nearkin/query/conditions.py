"""Parses conditions on attributes, as they are written on a command line or in a placement.

A *quantity* is an attribute that can be compared as a number: it holds numbers, or texts that stand
for them, such as prices and dates. The module that reads them is imported late, since it loads
Arrow, and a command that parses no condition should start without that.
"""

import math
import re
from calendar import monthrange
from datetime import date, datetime
from typing import TYPE_CHECKING

from nearkin.errors import InputError, echo
from nearkin.query.filters import Filter, Not, OneOf, Range

if TYPE_CHECKING:
    from nearkin.data.catalog import Catalog

_LEAST_TIMESTAMP = 1e6  # seconds since 1970; a smaller number is taken not to be a time
_COMPARISON = re.compile(r"(?P<name>[^=<>]+)(?P<sign>[<>])=?(?P<bound>[^=<>]+)")  # as in price<=30


def check_form(text: str) -> None:
    """Raise `InputError` if the text does not have the form of a condition. It needs no catalog."""
    comparison = _COMPARISON.fullmatch(text)
    if comparison:
        name = comparison["name"].strip()
        bound = comparison["bound"].strip()
        meant = f"{name}=..{bound}" if comparison["sign"] == "<" else f"{name}={bound}.."
        raise InputError(
            f"{echo(text)} is not a condition. Write the range {echo(meant)}, which includes its "
            "bound."
        )
    if "=" not in text:
        raise InputError(
            f"{echo(text)} is not a condition. Write a condition such as NAME=VALUE, "
            "NAME=ONE|OTHER or NAME=LOW..HIGH, or != for the opposite."
        )


def parse_condition(text: str, catalog: "Catalog") -> Filter:
    """The filter for a text such as `brand=A`, `brand=A|B`, `brand!=A` or `price=5..20`."""
    check_form(text)
    name, _, values = text.partition("=")
    attribute = name.removesuffix("!").strip()
    condition = _range(attribute, values, catalog) or _one_of(attribute, values, catalog)
    return Not(condition) if name.endswith("!") else condition


def _range(attribute: str, text: str, catalog: "Catalog") -> Range | None:
    """The filter for `LOW..HIGH`, where either bound may be blank. None if the text is no range."""
    low, dots, high = text.partition("..")
    if not dots:
        return None
    if attribute in catalog.dates:
        low = _as_day(low, is_last=False)
        high = _as_day(high, is_last=True)
    bounds = [_parsed_bound(bound) for bound in (low, high) if bound]
    if None in bounds:
        if attribute not in catalog.quantities:
            return None  # a text value that happens to contain two dots
        raise InputError(
            f"{text!r} is not a range of {attribute}. Write numbers, as in 5..12.5, or dates "
            "that exist, as in 2026-01-31.."
        )
    if any(isinstance(bound, date) for bound in bounds):
        _require_times(attribute, catalog)
    return Range(attribute, _parsed_bound(low), _parsed_bound(high))


def _one_of(attribute: str, text: str, catalog: "Catalog") -> OneOf:
    """The filter for `ONE|OTHER`, or for a single value."""
    values = text.split("|")
    as_written = [typed_value(attribute, value, catalog) for value in values]
    if attribute not in catalog.quantities:
        return OneOf(attribute, tuple(as_written))

    # A quantity is also matched by number, so that true finds TRUE, and 15 finds 15.00 USD.
    numbers = [number for number in map(_quantity, values) if number is not None]
    if catalog.holds_numbers(attribute) and len(numbers) == len(values):
        return OneOf(attribute, tuple(numbers))
    return OneOf(attribute, (*as_written, *numbers))


def _as_day(bound: str, *, is_last: bool) -> str:
    """Expand a year or a month to its first or last day. Any other text is returned as it is."""
    from nearkin.data.quantities import as_day

    first = as_day(bound)
    if first is None:
        return bound
    if not is_last:
        return first
    first_day = date.fromisoformat(first)
    names_month = "-" in bound
    last_month = first_day.month if names_month else 12
    _, last_day = monthrange(first_day.year, last_month)
    return date(first_day.year, last_month, last_day).isoformat()


def _require_times(attribute: str, catalog: "Catalog") -> None:
    """Refuse a range of dates on numbers too small to be timestamps.

    Such numbers, a spreadsheet's day counts for example, would silently never match.
    """
    if catalog.holds_numbers(attribute):
        numbers = catalog.quantities[attribute]
        has_timestamps = (abs(numbers) > _LEAST_TIMESTAMP).any()
        if (numbers > 0).any() and not has_timestamps:
            raise InputError(
                f"The attribute {attribute} holds numbers, and the filter compares it with a "
                "date. Export the column as dates, such as 2026-01-31, or compare it with numbers."
            )


def typed_value(attribute: str, text: str, catalog: "Catalog") -> str | float:
    """The text as a number if it parses as one, unless the attribute is known to hold text."""
    number = finite_number(text)
    holds_text = catalog.holds_numbers(attribute) is False  # None for an unknown attribute
    return text if number is None or holds_text else number


def _parsed_bound(text: str) -> float | date | None:
    """A range's bound as a number, a day, a moment or an amount. None if it is none of these."""
    number = finite_number(text)
    if number is not None:
        return number
    has_time_of_day = len(text) > len("2026-01-31")
    try:
        return datetime.fromisoformat(text) if has_time_of_day else date.fromisoformat(text)
    except ValueError:
        return _quantity(text)


def _quantity(text: str) -> float | None:
    """The number that a text stands for, as it would in the items table."""
    from nearkin.data.quantities import quantity

    number = quantity(text)
    return finite_number(text) if number is None else number


def finite_number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None
