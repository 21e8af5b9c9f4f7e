"""Turns the fields of a console form into a `Request` for recommendations.

The console is the server's web pages, on which an operator tries out a model. A "shelf" is a kind
of list, such as trending. A "placement" is a named place on a site's page, with stored settings and
rules for its list.
"""

from dataclasses import replace

from starlette.datastructures import QueryParams

from nearkin.errors import InputError
from nearkin.pipeline.recommender import Recommender
from nearkin.placements import values
from nearkin.placements.placements import NO_PLACEMENTS, Placements
from nearkin.query.conditions import parse_condition
from nearkin.query.filters import All
from nearkin.query.request import Request
from nearkin.query.shelf import Shelf

_MOST_CLICKS = 30  # they are kept in the page's URL, which must stay short


def request_of(
    fields: QueryParams, placements: Placements = NO_PLACEMENTS, name: str = ""
) -> Request:
    """The form's request, with the settings of the placement `name`, if there is one.

    The form's filter is added later by `with_filter`, since parsing it needs a version's catalogue.
    """
    request = Request(
        fields.get("user") or None,
        history=clicks_of(fields),
        include_seen=False if fields.get("unseen") else None,
        query=fields.get("q", "").strip(),
        shelf=next((shelf for shelf in Shelf if shelf == fields.get("shelf")), None),
        context=context_of(fields.get("context", "")),
    )
    day = fields.get("at", "").strip()
    return placements.applied(request, name, at=values.start(day) if day else None)


def clicks_of(fields: QueryParams) -> list[str]:
    """The latest distinct items that were clicked in the console, which act as a history."""
    clicks = filter(None, fields.getlist("click"))
    return list(dict.fromkeys(clicks))[-_MOST_CLICKS:]


def with_filter(request: Request, conditions: str, recommender: Recommender) -> Request:
    catalog = recommender.trained.catalog
    filters = tuple(parse_condition(text, catalog) for text in parts_of(conditions))
    return replace(request, filter=All(filters)) if filters else request


def context_of(text: str) -> dict[str, str]:
    """Parse a field such as `country=DE; device=phone`."""
    context = {}
    for part in parts_of(text):
        name, equals, value = part.partition("=")
        if not equals:
            raise InputError(f"{part[:80]!r} has no value. Write NAME=VALUE, as in country=DE.")
        context[name.strip()] = value.strip()
    return context


def parts_of(text: str) -> list[str]:
    """The values of a field that holds several, with semicolons between."""
    return [part.strip() for part in text.split(";") if part.strip()]
