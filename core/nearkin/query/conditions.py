"""Parses conditions on attributes, as they are written on a command line or in a placement."""

import math
import re
from calendar import monthrange
from datetime import date, datetime
from typing import TYPE_CHECKING

from nearkin.errors import InputError, echo
from nearkin.query.filters import Filter, Not, OneOf, Range

if TYPE_CHECKING:
    from nearkin.data.catalog import Catalog

_FIRST_DAYS = 1e6  # seconds since 1970
_COMPARISON = re.compile(r"(?P<name>[^=<>]+)(?P<sign>[<>])=?(?P<bound>[^=<>]+)")  # as in price<=30


def check_form(text: str) -> None:
    """Refuse a text that is no condition, whatever the attributes are."""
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
    low, dots, high = values.partition("..")
    if dots and attribute in catalog.dates:
        low = _day(low, is_last=False)
        high = _day(high, is_last=True)
    condition: Filter
    if dots and all(not bound or _bound(bound) is not None for bound in (low, high)):
        condition = Range(attribute, _bound(low), _bound(high))
        if any(isinstance(_bound(bound), date) for bound in (low, high) if bound):
            _require_times(attribute, catalog)
    elif dots and attribute in catalog.quantities:
        raise InputError(
            f"{values!r} is not a range of {attribute}. Write numbers, as in 5..12.5, or dates "
            "that exist, as in 2026-01-31.."
        )
    else:
        typed = [typed_value(attribute, value, catalog) for value in values.split("|")]
        if attribute in catalog.quantities:  # so that true finds TRUE, and 15 finds 15.00 USD
            meant = [_quantity(value) for value in values.split("|")]
            if catalog.holds_numbers(attribute) and None not in meant:
                typed = []
            typed += [number for number in meant if number is not None]
        condition = OneOf(attribute, tuple(typed))
    return Not(condition) if name.endswith("!") else condition


def _day(bound: str, *, is_last: bool) -> str:
    """Expand a year or a month to its first or last day. Any other text is returned as it is."""
    from nearkin.data.quantities import as_day

    first = as_day(bound)
    if first is None or not is_last:
        return first or bound
    day = date.fromisoformat(first)
    month = day.month if "-" in bound else 12
    return date(day.year, month, monthrange(day.year, month)[1]).isoformat()


def _require_times(attribute: str, catalog: "Catalog") -> None:
    """Refuse a range of dates on numbers too small to be timestamps.

    Such numbers, a spreadsheet's day counts for example, would silently never match.
    """
    if catalog.holds_numbers(attribute):
        numbers = catalog.quantities[attribute]
        if (numbers > 0).any() and not (abs(numbers) > _FIRST_DAYS).any():
            raise InputError(
                f"The attribute {attribute} holds numbers, and the filter compares it with a "
                "date. Export the column as dates, such as 2026-01-31, or compare it with numbers."
            )


def typed_value(attribute: str, text: str, catalog: "Catalog") -> str | float:
    """The text as a number if it parses as one, unless the attribute is known to hold text."""
    number = finite_number(text)
    return text if number is None or catalog.holds_numbers(attribute) is False else number


def _bound(text: str) -> float | date | None:
    number = finite_number(text)
    if number is not None:
        return number
    try:
        return (date if len(text) <= len("2026-01-31") else datetime).fromisoformat(text)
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
