"""Parses the flags that name attributes: `--filter`, `--filter-any`, `--boost` and `--set`."""

import math
from typing import TYPE_CHECKING

from nearkin.errors import InputError
from nearkin.query.conditions import finite_number, parse_condition, typed_value
from nearkin.query.filters import All, AnyOf, Filter

if TYPE_CHECKING:
    from nearkin.data.catalog import Catalog
    from nearkin.data.updates import Value
    from nearkin.query.request import Boost


def parse_filter(all_of: list[str], any_of: list[str], catalog: "Catalog") -> Filter | None:
    """A filter that needs every condition in `all_of`, and at least one in `any_of`."""
    parts = [parse_condition(text, catalog) for text in all_of]
    if any_of:
        parts.append(AnyOf(tuple(parse_condition(text, catalog) for text in any_of)))
    return All(tuple(parts)) if parts else None


def parse_boost(text: str, catalog: "Catalog") -> "Boost":
    from nearkin.query.request import Boost

    condition, _, factor = text.rpartition(":")
    number = finite_number(factor)
    if not condition or number is None or number <= 0:
        raise InputError(
            f"--boost takes a condition and a factor above 0, as in brand=A:2; got {text!r}."
        )
    return Boost(parse_condition(condition, catalog), number)


def parse_value(attribute: str, text: str, catalog: "Catalog") -> "Value":
    """The value of `--set NAME=TEXT`. Empty text clears it. `a|b` is a list, except in a title."""
    if text and attribute == catalog.vector:
        numbers = map(finite_number, text.strip("[]").replace(",", " ").split())
        return tuple(math.nan if number is None else number for number in numbers)
    if "|" in text and attribute != "title":
        return tuple(text.split("|"))
    return typed_value(attribute, text, catalog) if text else None
