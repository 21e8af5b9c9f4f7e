"""Builds the replies of `GetItems` and `ListItems`, and the item attributes in other replies."""

from collections.abc import Sequence

from google.protobuf.struct_pb2 import Value

from nearkin.errors import InputError
from nearkin.events.checks import check_count
from nearkin.live import listing
from nearkin.live.descriptions import Description
from nearkin_proto.v1 import recommender_pb2 as pb
from nearkin_server.services import parsing
from nearkin_server.serving.loading import Served

_MOST_ITEMS = 1000  # in one reply
_USUAL_PAGE = 100  # items, where a request gives no limit


def get_items(message: pb.GetItemsRequest, served: Served) -> pb.GetItemsResponse:
    if not message.items:
        raise InputError("items is empty. Name some, or call ListItems for all.")
    check_count("items", len(message.items), _MOST_ITEMS)
    recommender = served.recommender
    ids = recommender.id_normalizer.items(parsing.ids("items", message.items))
    rows = listing.rows_in_catalogue(recommender.items, ids)
    found = listing.entries(recommender.items, rows, parsing.attribute_names(message.attributes))
    return pb.GetItemsResponse(items=_items(found), version=served.version)


def list_items(message: pb.ListItemsRequest, served: Served) -> pb.ListItemsResponse:
    if not 0 <= message.limit <= _MOST_ITEMS:
        raise InputError(
            f"limit must be from 1 to {_MOST_ITEMS:,}, or 0 for {_USUAL_PAGE}; got {message.limit}."
        )
    items = served.recommender.items
    page = listing.page_after(
        items,
        parsing.one_id("after", message.after),
        message.limit or _USUAL_PAGE,
        parsing.optional_filter(message),
        message.hidden if message.HasField("hidden") else None,
    )
    found = listing.entries(items, page.rows, parsing.attribute_names(message.attributes))
    return pb.ListItemsResponse(
        items=_items(found),
        total=page.total,
        next=found[-1].id if page.has_more else "",
        version=served.version,
    )


def describe(item: pb.Item | pb.ScoredItem, description: Description) -> None:
    """Copy an item's attributes from `description` into its message."""
    for name, value in description.items():
        if isinstance(value, list):
            entries = item.attributes[name].list_value.values
            for entry in value:
                _set(entries.add(), entry)
        else:
            _set(item.attributes[name], value)


def _set(target: Value, value: str | float) -> None:
    if isinstance(value, str):
        target.string_value = value
    else:
        target.number_value = value


def _items(found: Sequence[listing.Entry]) -> list[pb.Item]:
    items = []
    for entry in found:
        item = pb.Item(id=entry.id, hidden=entry.hidden)
        describe(item, entry.attributes)
        items.append(item)
    return items
