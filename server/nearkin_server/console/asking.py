"""A request for a list, as a page's form gives it."""

from dataclasses import replace

from nearkin.errors import InputError
from nearkin.pipeline.recommender import Recommender
from nearkin.query.conditions import parse_condition
from nearkin.query.filters import All
from nearkin.query.request import Request, Shelf
from nearkin_server.console.visit import Visit

MOST_CLICKS = 30  # they travel in the address


def request_of(visit: Visit) -> Request:
    """Without its filter, which needs a version to be read."""
    return Request(
        visit["user"] or None,
        history=visit.each("click")[-MOST_CLICKS:],
        include_seen=False if visit["unseen"] else None,
        query=visit["q"].strip(),
        shelf=visit.shelf(Shelf),
        context=context_of(visit["context"]),
    )


def with_filter(request: Request, visit: Visit, recommender: Recommender) -> Request:
    catalog = recommender.trained.catalog
    conditions = [parse_condition(text, catalog) for text in parts_of(visit["filter"])]
    return replace(request, filter=All(tuple(conditions))) if conditions else request


def context_of(text: str) -> dict[str, str]:
    """From such as `country=DE; device=phone`."""
    context = {}
    for part in parts_of(text):
        name, equals, value = part.partition("=")
        if not equals:
            raise InputError(f"{part[:80]!r} has no value. Write NAME=VALUE, as in country=DE.")
        context[name.strip()] = value.strip()
    return context


def parts_of(text: str) -> list[str]:
    """A field holds several values with semicolons between."""
    return [part.strip() for part in text.split(";") if part.strip()]
