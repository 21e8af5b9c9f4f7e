"""Converts the `Recommender` service's request messages to core's types, and enforces limits.

The handlers in `recommender.py` call it first. An error names the field that is wrong.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from google.protobuf.struct_pb2 import Value

from nearkin.data import updates
from nearkin.data.candidate_list import MOST_CANDIDATES, CandidateList
from nearkin.data.effects import Effect
from nearkin.data.ids import SURELY_SHORT, check_length
from nearkin.data.updates import Event, ItemChange, UserChange
from nearkin.errors import InputError
from nearkin.events.checks import check_context, check_count
from nearkin.query import filters
from nearkin.query.request import Boost, Cap, Request
from nearkin.query.shelf import Shelf
from nearkin_proto.v1 import recommender_pb2 as pb

DEFAULT_K = 10
LARGEST_K = 1000
LONGEST_LIST = 10_000  # ids or values in one field, and users in one reply
LARGEST_BATCH = 10_000  # requests, events or upserts in one call
MOST_DISTINCT_LISTS = 100  # requests in a batch whose lists may share no item
MOST_ATTRIBUTES = 100
DEEPEST_FILTER = 8  # levels of nested groups
MOST_CONDITIONS = 100  # in one filter
MOST_BOOSTS = 32
LARGEST_OFFSET = 10_000
_EFFECTS = {0: Effect.LIKE, pb.EFFECT_DISLIKE: Effect.DISLIKE, pb.EFFECT_UNDO: Effect.UNDO}
_SHELVES = {0: None} | {pb.Shelf.Value(f"SHELF_{shelf.name}"): shelf for shelf in Shelf}
# The range of an event's time, in seconds since 1970.
_YEAR_1 = -62_135_596_800
_YEAR_10000 = 253_402_300_800

_WithFilter = (
    pb.AudienceRequest | pb.ListItemsRequest | pb.SimilarItemsRequest | pb.SimilarUsersRequest
)


def recommend_request(message: pb.RecommendRequest) -> Request:
    """Only the fields that are set are read. Most requests set two of the twenty."""
    given = {field.name: value for field, value in message.ListFields()}
    one_id("visitor", given.get("visitor", ""))
    fields = {name: _FIELDS[name](value) for name, value in given.items() if name in _FIELDS}
    if "k" not in fields:
        fields["k"] = checked_k(len(fields.get("candidates") or ()))
    return Request(**fields)


def batch_requests(message: pb.RecommendBatchRequest) -> list[Request]:
    most = MOST_DISTINCT_LISTS if message.distinct else LARGEST_BATCH
    check_count("requests", len(message.requests), most)
    requests = []
    for place, one in enumerate(message.requests):
        try:
            if one.model not in ("", message.model or "default"):
                raise InputError("model differs from the batch's. Leave it empty.")
            requests.append(recommend_request(one))
        except InputError as error:
            raise InputError(f"requests[{place}].{error}") from None
    return requests


def similar_request(message: pb.SimilarItemsRequest) -> Request:
    return Request(
        k=checked_k(message.k),
        exclude=ids("exclude", message.exclude),
        only=ids("only", message.only) or None,
        filter=optional_filter(message),
        offset=_offset(message.offset),
        boosts=_boosts(message.boosts),
        vector=_vector(message.vector),
    )


def optional_filter(message: _WithFilter) -> filters.Filter | None:
    return whole_filter(message.filter) if message.HasField("filter") else None


def events(message: pb.RecordEventsRequest) -> list[Event]:
    check_count("events", len(message.events), LARGEST_BATCH)
    return [_event(place, event) for place, event in enumerate(message.events)]


def item_changes(message: pb.UpsertItemsRequest) -> list[ItemChange]:
    check_count("items", len(message.items), LARGEST_BATCH)
    return [
        ItemChange(
            item.id,
            _attributes(f"items[{place}]", item.attributes),
            item.hidden if item.HasField("hidden") else None,
        )
        for place, item in enumerate(message.items)
    ]


def user_changes(message: pb.UpsertUsersRequest) -> list[UserChange]:
    check_count("users", len(message.users), LARGEST_BATCH)
    return [
        UserChange(user.id, _attributes(f"users[{place}]", user.attributes))
        for place, user in enumerate(message.users)
    ]


def one_id(field: str, text: str) -> str:
    check_length(field, text)
    return text


def ids(field: str, given: Sequence[str]) -> list[str]:
    if not given:
        return []
    check_count(field, len(given), LONGEST_LIST)
    listed = list(given)
    if max(map(len, listed)) > SURELY_SHORT:
        for place, text in enumerate(listed):
            check_length(f"{field}[{place}]", text)
    return listed


def attribute_names(given: Sequence[str]) -> Sequence[str]:
    if not given:
        return ()
    check_count("attributes", len(given), MOST_ATTRIBUTES)
    return tuple(dict.fromkeys(ids("attributes", given)))


def checked_k(k: int, largest: int = LARGEST_K) -> int:
    if not 0 <= k <= largest:
        raise InputError(f"k must be from 1 to {largest:,}, or 0 for {DEFAULT_K}; got {k}.")
    return k or DEFAULT_K


def _candidates(messages: Sequence[pb.Candidate]) -> CandidateList:
    check_count("candidates", len(messages), MOST_CANDIDATES)
    listed = list(messages)
    item_ids = [one.id for one in listed]
    if item_ids == [""]:  # how an empty list travels
        return CandidateList([])
    return CandidateList.of(item_ids, [one.values for one in listed])


def _context(given: Mapping[str, str]) -> dict[str, str]:
    context = dict(given)
    check_context("context", context)
    return context


def _shelf(number: int) -> Shelf | None:
    if number not in _SHELVES:
        raise InputError(f"shelf is unknown. Give one of {', '.join(pb.Shelf.keys()[1:])}.")
    return _SHELVES[number]


def _vector(values: Sequence[float]) -> Sequence[float]:
    if not values:
        return ()
    check_count("vector", len(values), LONGEST_LIST)
    return values


def _offset(offset: int) -> int:
    if not 0 <= offset <= LARGEST_OFFSET:
        raise InputError(f"offset must be from 0 to {LARGEST_OFFSET:,}; got {offset}.")
    return offset


def _boosts(messages: Sequence[pb.Boost]) -> list[Boost]:
    check_count("boosts", len(messages), MOST_BOOSTS)
    return [
        Boost(whole_filter(boost.filter, f"boosts[{place}].filter"), boost.factor)
        for place, boost in enumerate(messages)
    ]


def _event(place: int, message: pb.Event) -> Event:
    time = None
    if message.HasField("time"):
        time = message.time.seconds + message.time.nanos / 1e9
        if not _YEAR_1 <= time < _YEAR_10000:
            raise InputError(f"events[{place}].time is not in the years 1 to 9999. Give seconds.")
    weight = message.weight if message.HasField("weight") else 1.0
    if message.effect not in _EFFECTS:
        raise InputError(f"events[{place}].effect is unknown. Give EFFECT_DISLIKE or EFFECT_UNDO.")
    return Event(
        user=message.user,
        item=message.item,
        weight=weight,
        type=message.type or None,
        time=time,
        id=message.id or None,
        effect=_EFFECTS[message.effect],
        value=message.value if message.HasField("value") else None,
        request_id=message.request_id or None,
        context=dict(message.context),
    )


def _attributes(field: str, given: Mapping[str, Value]) -> dict[str, updates.Value]:
    return {name: _attribute(f"{field}.attributes.{name}", value) for name, value in given.items()}


def _attribute(field: str, value: Value) -> updates.Value:
    match value.WhichOneof("kind"):
        case "null_value":
            return None
        case "string_value" | "number_value":
            return _scalar(field, value)
        case "bool_value":
            return "true" if value.bool_value else "false"
        case "list_value" if all(v.HasField("number_value") for v in value.list_value.values):
            return tuple(entry.number_value for entry in value.list_value.values)
        case "list_value" if all(v.HasField("string_value") for v in value.list_value.values):
            return tuple(entry.string_value for entry in value.list_value.values)
    raise InputError(f"{field} must be text, a number, true, false, a list of one kind, or null.")


def _scalar(field: str, value: Value) -> str | float:
    if value.HasField("string_value"):
        return value.string_value
    if value.HasField("number_value") and math.isfinite(value.number_value):
        return value.number_value
    if value.HasField("bool_value"):
        return value.bool_value
    raise InputError(f"{field} must be text, a finite number, true or false.")


def whole_filter(message: pb.Filter, field: str = "filter") -> filters.Filter:
    """Convert a filter with all its nested groups, within the limits on depth and size."""
    conditions = _conditions(message, depth=1)
    if conditions > MOST_CONDITIONS:
        raise InputError(
            f"{field} has {conditions:,} conditions, and the limit is {MOST_CONDITIONS}. "
            "A one_of with many values counts as one."
        )
    return _filter(field, message)


def _conditions(message: pb.Filter, depth: int) -> int:
    if depth > DEEPEST_FILTER:
        raise InputError(f"filter is more than {DEEPEST_FILTER} levels deep. Flatten it.")
    parts = *message.all_of.filters, *message.any_of.filters, *message.none_of.filters
    return sum(_conditions(part, depth + 1) for part in parts) or 1


def _filter(field: str, message: pb.Filter) -> filters.Filter:
    def parts(group: pb.Filter.Group) -> tuple[filters.Filter, ...]:
        return tuple(_filter(f"{field}.filters[{n}]", one) for n, one in enumerate(group.filters))

    kind = message.WhichOneof("kind")
    if kind is None:
        raise InputError(f"{field} is empty. Give equal, one_of, range, all_of, any_of or none_of.")
    field = f"{field}.{kind}"
    match kind:
        case "equal":
            value = _scalar(f"{field}.value", message.equal.value)
            return filters.Equal(message.equal.attribute, value)
        case "one_of":
            check_count(f"{field}.values", len(message.one_of.values), LONGEST_LIST)
            values = tuple(_scalar(f"{field}.values", value) for value in message.one_of.values)
            return filters.OneOf(message.one_of.attribute, values)
        case "range":
            return _range(field, message.range)
        case "all_of":
            return filters.All(parts(message.all_of))
        case "any_of":
            return filters.AnyOf(parts(message.any_of))
        case "none_of":
            return filters.Not(filters.AnyOf(parts(message.none_of)))


def _range(field: str, message: pb.Filter.Range) -> filters.Range:
    if math.isnan(message.min) or math.isnan(message.max):
        raise InputError(f"{field} has a bound that is not a number.")
    return filters.Range(
        message.attribute,
        message.min if message.HasField("min") else None,
        message.max if message.HasField("max") else None,
    )


# How to read each field of a `RecommendRequest` that is also a field of `Request`.
_FIELDS: dict[str, Callable[[Any], Any]] = {
    "user": partial(one_id, "user"),
    "k": checked_k,
    "history": partial(ids, "history"),
    "exclude": partial(ids, "exclude"),
    "only": partial(ids, "only"),
    "filter": whole_filter,
    "include_seen": bool,
    "explain": bool,
    "diversity": float,
    "query": str,
    "prefix": bool,
    "cap": lambda cap: Cap(cap.attribute, cap.most),
    "offset": _offset,
    "boosts": _boosts,
    "shelf": _shelf,
    "context": _context,
    "segment": partial(one_id, "segment"),
    "attributes": attribute_names,
    "vector": _vector,
    "candidates": _candidates,
}
