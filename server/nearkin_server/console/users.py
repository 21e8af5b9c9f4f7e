"""The pages about users: the list of them, and one of them with their lists."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from starlette.responses import Response

from nearkin.errors import InputError, NotFoundError
from nearkin.pipeline.recommender import Recommender
from nearkin.query.request import Recommendations, Request
from nearkin.query.shelf import Shelf
from nearkin_server.console import cards, finding
from nearkin_server.console.forms import version_number
from nearkin_server.console.paging import PAGE_LENGTH, Page, page_of
from nearkin_server.console.visit import Visit

_OTHER_MATCHES = 6
_LATEST_DISLIKES = 12
_LOOKALIKES = 8


@dataclass(frozen=True)
class Profile:
    """All that a version knows of one user."""

    is_known: bool
    history: Page[cards.Card]
    disliked: Page[cards.Card]  # the latest first
    attributes: dict[str, str]
    lookalikes: Recommendations | None  # None for a user without a taste
    ids: list[str]  # their own, and then those that were merged into it


async def show(visit: Visit) -> Response:
    """`user` is an id, or a part of one. `part` lists all the ids that contain it."""
    rival = version_number(visit["compare"])
    if visit["user"]:
        return await _show_one(visit, rival)
    part = visit["part"]
    users = await visit.view(partial(_listed, part, visit.page_number, PAGE_LENGTH))
    return await visit.show("users", user=part, rival=rival, users=users)


async def _show_one(visit: Visit, rival: int | None) -> Response:
    user = await visit.view(partial(finding.user_meant, typed=visit["user"]))
    answerer = visit.answerer(Request(user, shelf=visit.shelf(Shelf)))
    first = answerer.version
    versions = dict.fromkeys([first, rival or first])
    possible = partial(cards.shelves, request=Request(user))
    each = [await visit.view(possible, version) for version in versions]
    shelves = [shelf for shelf in each[0] if shelf in each[-1]]
    request = Request(user, shelf=visit.shelf(shelves), query=visit["q"].strip())

    popular_version = first if answerer.is_popular and rival != first else None
    offers = {}
    for version in versions:
        offer = partial(cards.offer, request=request, popular=version == popular_version)
        offers[version] = await visit.view(offer, version)

    profile = await visit.view(partial(_profile, user, visit.page_number), first)
    most = _OTHER_MATCHES if profile.is_known else PAGE_LENGTH
    return await visit.show(
        "user",
        user=user,
        profile=profile,
        others=await visit.view(partial(_listed, user, 1, most, without=user)),
        offers=offers,
        shelves=shelves,
        shelf=request.shelf,
        words=request.query,
        rival=rival,
        arm=answerer.arm,
        popular_version=popular_version,
    )


def _listed(
    part: str, number: int, length: int, recommender: Recommender, without: str = ""
) -> Page[finding.User]:
    ids = finding.users_with(recommender, part, without)
    return page_of(len(ids), number, lambda rows: finding.described(recommender, ids[rows]), length)


def _profile(user: str, page_number: int, recommender: Recommender) -> Profile:
    history = recommender.items.rows(recommender.history(user))
    disliked = recommender.state.user_state(user).disliked[::-1]
    record = finding.record_of(recommender, user)
    attributes = record.attributes if record else {}
    return Profile(
        is_known=record is not None,
        history=cards.page(recommender, history, page_number),
        disliked=cards.page(recommender, disliked, 1, _LATEST_DISLIKES),
        attributes={name: _text(value) for name, value in attributes.items()},
        lookalikes=_lookalikes(user, recommender),
        ids=[record.id, *record.merged_ids] if record else [user],
    )


def _lookalikes(user: str, recommender: Recommender) -> Recommendations | None:
    try:
        return recommender.similar_users([user], _LOOKALIKES)
    except (InputError, NotFoundError):
        return None


def _text(value: Any) -> str:
    return ", ".join(map(cards.text, value)) if isinstance(value, list) else cards.text(value)
