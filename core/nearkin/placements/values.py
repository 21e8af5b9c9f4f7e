"""Parsers for the values in a file of placements, one function for each kind of value.

A placement is the settings and rules of one place on a page, and `parsing.py` picks a parser for
each of its keys. A parser takes what the TOML holds, and returns it checked and converted, or
raises `InputError`.
"""

import math
from collections.abc import Mapping
from datetime import date, datetime, timedelta
from typing import Any

from nearkin.data.context import normalized
from nearkin.errors import InputError, echo, suggest
from nearkin.query.conditions import check_form
from nearkin.query.filters import epoch_seconds
from nearkin.query.placement import FOR_YOU, Conditions
from nearkin.query.shelf import Shelf
from nearkin.text.synonyms import Synonyms

SHELVES = FOR_YOU, *map(str, Shelf)
LARGEST_K = 1000
LAST_POSITION = 1000
_LONGEST_LABEL = 100
_LARGEST_FACTOR = 1e30  # scores are float32
_MOST_DIGITS = 9  # of a cap's count


def shelf(given: Any) -> str:
    if not isinstance(given, str):
        raise _wrong(given, 'the name of a shelf, as in "trending"')
    if given not in SHELVES:
        raise InputError(f"There is no shelf {echo(given)}. {suggest(given, SHELVES)}")
    return given


def shelves(given: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(shelf, _listed(given))))


def k(given: Any) -> int:
    return _count(given, LARGEST_K, "the number of items in a list")


def position(given: Any) -> int:
    return _count(given, LAST_POSITION, "a position in the list, where 1 is the first")


def share(given: Any) -> float:
    if not (_is_number(given) and 0 < given <= 1):
        raise _wrong(given, "a share above 0 and at most 1, as in 0.25 for a quarter")
    return float(given)


def factor(given: Any) -> float:
    if not (_is_number(given) and 0 < given < _LARGEST_FACTOR):
        raise _wrong(given, "a number above 0, as in 2 to boost or 0.5 to bury")
    return float(given)


def diversity(given: Any) -> float:
    if not (_is_number(given) and 0 <= given <= 1):
        raise _wrong(given, "a number from 0 to 1")
    return float(given)


def truth(given: Any) -> bool:
    if not isinstance(given, bool):
        raise _wrong(given, "true or false, without quotes")
    return given


def item(given: Any) -> str:
    """An id that is a whole number needs no quotes."""
    if type(given) not in (str, int) or given == "":
        raise _wrong(given, 'the id of one item, as in "sku-17"')
    return str(given)


def label(given: Any) -> str:
    if not (isinstance(given, str) and 0 < len(given) <= _LONGEST_LABEL):
        raise _wrong(given, f"a text of 1 to {_LONGEST_LABEL} characters")
    return given


def names(given: Any) -> tuple[str, ...]:
    if not all(isinstance(name, str) for name in _listed(given)):
        raise _wrong(given, 'a list of attributes, as in ["title", "price"]')
    return tuple(dict.fromkeys(_listed(given)))


def conditions(given: Any) -> Conditions:
    for text in _listed(given):
        if not isinstance(text, str):
            raise _wrong(text, 'a condition such as "brand=Acme" or "price=..5", or a list of them')
        check_form(text)
    return tuple(_listed(given))


def some_conditions(given: Any) -> Conditions:
    if given == []:
        raise _wrong(given, 'a condition such as "brand=Acme"')
    return conditions(given)


def cap(given: Any) -> tuple[str, int]:
    text = given if isinstance(given, str) else ""
    attribute, _, most = map(str.strip, text.rpartition("="))
    is_count = most.isdecimal() and len(most) <= _MOST_DIGITS and int(most) > 0
    if not (attribute and is_count):
        raise _wrong(given, 'an attribute and a count of 1 or more, as in "brand=3"')
    return attribute, int(most)


def start(given: Any) -> float:
    return epoch_seconds(_moment(given))


def end(given: Any) -> float:
    """When a rule ends. A day without a time counts whole, so it ends at the next midnight."""
    moment = _moment(given)
    is_day = not isinstance(moment, datetime)
    return epoch_seconds(moment) + (timedelta(days=1).total_seconds() if is_day else 0)


def context(given: Any) -> dict[str, frozenset[str]]:
    wanted = 'a value or a list of values for each name, as in { country = ["DE", "AT"] }'
    if not isinstance(given, Mapping):
        raise _wrong(given, wanted)
    allowed = {}
    for name, values in given.items():
        values = _listed(values)
        if not values or not all(isinstance(value, str | int) for value in values):
            raise _wrong(given, wanted)
        allowed[normalized(name)] = frozenset(normalized(str(value)) for value in values)
    return allowed


def synonyms(given: Any) -> Synonyms:
    def is_group(group: Any) -> bool:
        return isinstance(group, list) and all(isinstance(entry, str) for entry in group)

    if not (isinstance(given, list) and all(map(is_group, given))):
        raise _wrong(given, 'a list of groups, as in [["sofa", "couch"], ["tv", "television"]]')
    return Synonyms.of(given)


def _moment(given: Any) -> date:
    if isinstance(given, date):
        return given
    try:
        is_day = len(given) <= len("2026-11-27")
        return date.fromisoformat(given) if is_day else datetime.fromisoformat(given)
    except (TypeError, ValueError):
        raise _wrong(given, "a day such as 2026-11-27, or a time: 2026-11-27T08:00:00Z") from None


def _count(given: Any, largest: int, meaning: str) -> int:
    if type(given) is not int or not 1 <= given <= largest:
        raise _wrong(given, f"a whole number from 1 to {largest:,}: {meaning}")
    return given


def _is_number(given: Any) -> bool:
    return type(given) is int or (type(given) is float and math.isfinite(given))


def _listed(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given]


def _wrong(given: Any, wanted: str) -> InputError:
    return InputError(f"It cannot be {echo(given)}. Give {wanted}.")
