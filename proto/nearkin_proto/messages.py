"""Makes the messages that are wordy to write out: filters, events, items and users."""

from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime
from typing import Any, TypeAlias

from google.protobuf import json_format
from google.protobuf.struct_pb2 import Value

from nearkin_proto.v1.recommender_pb2 import Candidate, Effect, Event, Filter, Item, User

Attribute: TypeAlias = str | float | date | Sequence[str] | Sequence[float] | None

__all__ = [
    "all_of",
    "any_of",
    "between",
    "candidate",
    "equal",
    "event",
    "item",
    "none_of",
    "one_of",
    "user",
]


def equal(attribute: str, value: str | float) -> Filter:
    return Filter(equal=Filter.Equal(attribute=attribute, value=_value(value)))


def one_of(attribute: str, *values: str | float) -> Filter:
    return Filter(one_of=Filter.OneOf(attribute=attribute, values=map(_value, values)))


def between(
    attribute: str, min: float | date | None = None, max: float | date | None = None
) -> Filter:
    """Both ends are included. A day counts whole, and a time without a zone is UTC."""
    low = _bound(min, datetime.min)
    high = _bound(max, datetime.max)
    return Filter(range=Filter.Range(attribute=attribute, min=low, max=high))


def all_of(*filters: Filter) -> Filter:
    return Filter(all_of=Filter.Group(filters=filters))


def any_of(*filters: Filter) -> Filter:
    return Filter(any_of=Filter.Group(filters=filters))


def none_of(*filters: Filter) -> Filter:
    return Filter(none_of=Filter.Group(filters=filters))


def event(
    user: str,
    item: str,
    weight: float | None = None,
    *,
    type: str = "",
    time: datetime | None = None,
    id: str = "",
    effect: str | Effect.ValueType = "",
    value: float | None = None,
    request_id: str = "",
    context: Mapping[str, str] | None = None,
) -> Event:
    """Without a time it happens when it is recorded. A time without a zone is UTC.

    `effect` is "dislike" or "undo", for an event that is no like. `context` holds its
    circumstances, such as a device or a country.
    """
    message = Event(user=user, item=item, weight=weight, type=type, id=id, value=value)
    message.effect = enumerated(Effect, effect)
    message.request_id = request_id
    message.context.update(context or {})
    if time is not None:
        message.time.FromDatetime(time)
    return message


def candidate(id: str, values: Mapping[str, float | None] | None = None) -> Candidate:
    """An item of a list to re-rank, with numbers such as its price. None is an unknown value."""
    if not isinstance(id, str):
        raise TypeError(f"A candidate's id must be a str, such as 'sku-17'; got {id!r}.")
    try:
        given = {} if values is None else dict(values)
        known = {name: value for name, value in given.items() if value is not None}
        return Candidate(id=id, values=known)
    except (TypeError, ValueError):
        raise TypeError(
            f"The values of the candidate {id!r} must be numbers by name, "
            f"such as {{'price': 9.5}}; got {values!r}."
        ) from None


def item(
    id: str, attributes: Mapping[str, Attribute] | None = None, *, hidden: bool | None = None
) -> Item:
    """A change to an item. What it does not name stays as it is; None removes an attribute."""
    values = {name: _value(value) for name, value in (attributes or {}).items()}
    return Item(id=id, attributes=values, hidden=hidden)


def user(id: str, attributes: Mapping[str, Attribute]) -> User:
    """A change to a user. What it does not name stays as it is; None removes an attribute."""
    return User(id=id, attributes={name: _value(value) for name, value in attributes.items()})


def _bound(bound: float | date | None, end: datetime) -> float | None:
    """A date becomes seconds since 1970. A day without a time gets the time of day of `end`."""
    if not isinstance(bound, date):
        return bound
    moment = bound if isinstance(bound, datetime) else datetime.combine(bound, end.time())
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def enumerated(enum: Any, given: str | int) -> Any:
    """An enum's value from its last word, such as "undo" for `EFFECT_UNDO`. "" is the default."""
    if not isinstance(given, str):
        return given
    words = {name.partition("_")[2].lower(): value for name, value in enum.items() if value}
    if given and given not in words:
        raise ValueError(
            f"{enum.DESCRIPTOR.name} must be one of {', '.join(words)}; got {given!r}."
        )
    return words.get(given, 0)


def _value(value: Attribute) -> Value:
    value = value.isoformat() if isinstance(value, date) else value
    return json_format.ParseDict(value, Value())  # type: ignore[arg-type]
