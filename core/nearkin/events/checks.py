"""Validates events and upserts for the event log. Errors name the field: `events[3].weight`."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import TypeGuard

from nearkin.data.catalog import Catalog
from nearkin.data.ids import check_length
from nearkin.data.quantities import quantity
from nearkin.data.updates import Event, ItemChange, UserChange, Value
from nearkin.errors import InputError

LONGEST_NAME = 256  # characters of a type, an event's or a request's id, or an attribute's name
LONGEST_TEXT = 4096  # characters of an attribute's text
MOST_ATTRIBUTES = 100  # in one upsert of an item or a user
MOST_VALUES = 1000  # entries in an attribute that is a list of texts
LONGEST_VECTOR = 4096  # numbers in an attribute that is a vector
MOST_CONTEXTS = 16  # entries in an event's context
LONGEST_CONTEXT = 256  # characters of a name or a value there
HEAVIEST = 1e12  # sums of weights, and a vector's length, must stay finite in float32
_SURROGATE = re.compile("[\ud800-\udfff]")


def check_id(field: str, text: str) -> None:
    check_any_id(field, text)
    check_length(field, text)


def check_any_id(field: str, text: str) -> None:
    """Check an id, but not its length, since an old version may hold an overlong one."""
    if not text:
        raise InputError(f"{field} is empty. Give an id.")
    _check_characters(field, text)


def check_events(events: Sequence[Event]) -> None:
    for place, event in enumerate(events):
        field = f"events[{place}]"
        check_id(f"{field}.user", event.user)
        check_id(f"{field}.item", event.item)
        _check_text(f"{field}.type", event.type or "", LONGEST_NAME)
        _check_text(f"{field}.id", event.id or "", LONGEST_NAME)
        _check_text(f"{field}.request_id", event.request_id or "", LONGEST_NAME)
        check_context(f"{field}.context", event.context)
        if not abs(event.value or 0) <= HEAVIEST:
            raise InputError(f"{field}.value must be within ±{HEAVIEST:g}; got {event.value}.")
        if not 0 < event.weight <= HEAVIEST:
            raise InputError(
                f"{field}.weight must be above 0 and at most {HEAVIEST:g}; got {event.weight}."
            )


def check_changes(changes: Sequence[ItemChange]) -> None:
    for place, change in enumerate(changes):
        _check_change(f"items[{place}]", change.item, change.attributes)


def check_user_changes(changes: Sequence[UserChange]) -> None:
    for place, change in enumerate(changes):
        _check_change(f"users[{place}]", change.user, change.attributes)
        for name, value in change.attributes.items():
            if _is_vector(value):
                raise InputError(
                    f"users[{place}].attributes.{name} is a list of numbers. Send a list of text."
                )


def _check_change(field: str, id: str, attributes: Mapping[str, Value]) -> None:
    check_id(f"{field}.id", id)
    check_count(f"{field}.attributes", len(attributes), MOST_ATTRIBUTES)
    for name, value in attributes.items():
        check_any_id(f"A name in {field}.attributes", name)
        _check_text(f"A name in {field}.attributes", name, LONGEST_NAME)
        _check_value(f"{field}.attributes.{name}", value)


def check_kinds(changes: Sequence[ItemChange | UserChange], catalog: Catalog) -> None:
    """Refuse values of another type than their column has, since no filter would match them."""
    for place, change in enumerate(changes):
        list_name = "items" if isinstance(change, ItemChange) else "users"
        for name, value in change.attributes.items():
            if value is None:
                continue
            field = f"{list_name}[{place}].attributes.{name}"
            if name == catalog.vector or (_is_vector(value) and list_name == "items"):
                _check_vector_fits(field, name, value, catalog)
            else:
                _check_value_fits(field, name, value, catalog)


def _check_vector_fits(field: str, name: str, value: Value, catalog: Catalog) -> None:
    length = 0 if catalog.vectors is None else catalog.vectors.shape[1]
    if name != catalog.vector:
        remedy = f"Name it {catalog.vector}" if length else "Train with a column of them"
        raise InputError(
            f"{field} is a vector, and this model reads none there. {remedy}, or send a "
            "list of text."
        )
    if not _is_vector(value) or len(value) != length:
        raise InputError(f"{field} must be a list of {length} numbers, as for others.")


def _check_value_fits(field: str, name: str, value: Value, catalog: Catalog) -> None:
    holds_numbers = catalog.holds_numbers(name)  # None for a new attribute, which may hold anything
    if holds_numbers and isinstance(value, str | tuple):
        raise InputError(f"{field} must be a number, as for others.")
    if holds_numbers is False and name not in catalog.quantities and _is_number(value):
        raise InputError(f"{field} must be text, as for others.")
    if name in catalog.dates and _is_unread_date(value):
        raise InputError(f"{field} must be a date with the year first, as in 2026-01-31.")


def check_count(field: str, count: int, most: int) -> None:
    if count > most:
        raise InputError(f"{field} has {count:,} entries, and the limit is {most:,}. Send fewer.")


def check_context(field: str, context: Mapping[str, str]) -> None:
    check_count(field, len(context), MOST_CONTEXTS)
    for name, value in context.items():
        if not name:
            raise InputError(f"A name in {field} is empty. Give one, such as device.")
        _check_text(f"A name in {field}", name, LONGEST_CONTEXT)
        _check_text(f"{field}.{name}", value, LONGEST_CONTEXT)


def _is_unread_date(value: Value) -> bool:
    """Whether a value looks like a date but cannot be parsed. Words such as `soon` are allowed."""
    if not isinstance(value, str) or not re.search(r"\d{4}|\d/\d", value):
        return False
    return quantity(value) is None


def _is_number(value: Value) -> bool:
    return isinstance(value, int | float)


def _is_vector(value: Value) -> TypeGuard[tuple[float, ...]]:
    return isinstance(value, tuple) and any(map(_is_number, value[:1]))


def _check_value(field: str, value: Value) -> None:
    if isinstance(value, tuple):
        check_count(field, len(value), LONGEST_VECTOR if _is_vector(value) else MOST_VALUES)
        for entry in value:
            _check_value(field, entry)
        if _is_vector(value) and max(map(abs, value)) > HEAVIEST:
            raise InputError(f"{field} must have entries within ±{HEAVIEST:g}. Scale the vector.")
    elif isinstance(value, str):
        _check_text(field, value, LONGEST_TEXT)
    elif value is not None and not math.isfinite(value):
        raise InputError(f"{field} must be a finite number; got {value}.")


def _check_text(field: str, text: str, longest: int) -> None:
    if len(text) > longest:
        raise InputError(f"{field} has {len(text):,} characters, and the limit is {longest:,}.")
    _check_characters(field, text)


def _check_characters(field: str, text: str) -> None:
    if "\0" in text:  # PostgreSQL cannot store it
        raise InputError(f"{field} holds the character NUL. Remove it.")
    if _SURROGATE.search(text):  # how Python holds an argument's bytes that are not text
        raise InputError(f"{field} is not UTF-8 text. Convert it.")
