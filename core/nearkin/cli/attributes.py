"""Item attributes, and conditions on them, as they are typed."""

import math
from typing import TYPE_CHECKING

from nearkin.errors import InputError
from nearkin.query.conditions import finite_number, parse_condition, typed_value
from nearkin.query.filters import All, AnyOf, Filter

if TYPE_CHECKING:
    from nearkin.data.catalog import Catalog
    from nearkin.data.updates import Value
    from nearkin.query.request import Boost


def parse_filter(every: list[str], some: list[str], catalog: "Catalog") -> Filter | None:
    """All the conditions of `every`, and one or more of `some`."""
    parts = [parse_condition(text, catalog) for text in every]
    if some:
        parts.append(AnyOf(tuple(parse_condition(text, catalog) for text in some)))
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
    """Nothing clears the attribute, and `a|b` is a list, unless it is a title."""
    if text and attribute == catalog.vector:
        numbers = map(finite_number, text.strip("[]").replace(",", " ").split())
        return tuple(math.nan if number is None else number for number in numbers)
    if "|" in text and attribute != "title":
        return tuple(text.split("|"))
    return typed_value(attribute, text, catalog) if text else None
