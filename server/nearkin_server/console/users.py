"""The console's pages about users: the list of them, and one user with their recommendations.

A user's page can show the lists of two versions of the model side by side. A "shelf" is a kind of
list, such as trending items, and "lookalikes" are the most similar users.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

from starlette.responses import Response

from nearkin.errors import InputError, NotFoundError
from nearkin.pipeline.recommender import Recommender
from nearkin.query.request import Recommendations, Request
from nearkin.query.shelf import Shelf
from nearkin_server.console import cards, search
from nearkin_server.console.forms import version_number
from nearkin_server.console.page_request import PageRequest
from nearkin_server.console.paging import PAGE_LENGTH, Page, page_of

# How many of each a user's page shows. "Other matches" are further ids that contain this one.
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


async def show(page_request: PageRequest) -> Response:
    """`user` is an id, or a part of one. `part` lists all the ids that contain it."""
    compared = version_number(page_request["compare"])
    if page_request["user"]:
        return await _show_one(page_request, compared)
    part = page_request["part"]
    users = await page_request.view(partial(_listed, part, page_request.page_number, PAGE_LENGTH))
    return await page_request.show("users", user=part, compared=compared, users=users)


async def _show_one(page_request: PageRequest, compared: int | None) -> Response:
    """One user's page, with their list, and beside it that of the version `compared`."""
    user = await page_request.view(partial(search.user_meant, typed=page_request["user"]))
    answerer = page_request.answerer(Request(user, shelf=page_request.shelf(Shelf)))
    first = answerer.version
    versions = [first, compared] if compared and compared != first else [first]
    shelves = await _common_shelves(page_request, user, versions)
    request = Request(user, shelf=page_request.shelf(shelves), query=page_request["q"].strip())

    # In the arm `popular`, the user gets that version's popular list, and not their own.
    popular_version = first if answerer.is_popular and compared != first else None
    offers = {}
    for version in versions:
        offer = partial(cards.offer, request=request, popular=version == popular_version)
        offers[version] = await page_request.view(offer, version)

    profile = await page_request.view(partial(_profile, user, page_request.page_number), first)
    most = _OTHER_MATCHES if profile.is_known else PAGE_LENGTH
    return await page_request.show(
        "user",
        user=user,
        profile=profile,
        others=await page_request.view(partial(_listed, user, 1, most, without=user)),
        offers=offers,
        shelves=shelves,
        shelf=request.shelf,
        words=request.query,
        compared=compared,
        arm=answerer.arm,
        popular_version=popular_version,
    )


async def _common_shelves(page_request: PageRequest, user: str, versions: list[int]) -> list[Shelf]:
    """The shelves that all these versions can fill for the user."""
    shelves = list(Shelf)
    for version in versions:
        possible = await page_request.view(partial(cards.shelves, request=Request(user)), version)
        shelves = [shelf for shelf in shelves if shelf in possible]
    return shelves


def _listed(
    part: str, number: int, length: int, recommender: Recommender, without: str = ""
) -> Page[search.User]:
    ids = search.users_with(recommender, part, without)
    return page_of(len(ids), number, lambda rows: search.described(recommender, ids[rows]), length)


def _profile(user: str, page_number: int, recommender: Recommender) -> Profile:
    history = recommender.items.rows(recommender.history(user))
    disliked = recommender.state.user_state(user).disliked[::-1]
    record = search.record_of(recommender, user)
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
