"""The pages about users and items. Each takes `?version=N`, or else shows the one that answers."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from starlette.requests import Request
from starlette.responses import Response

from nearkin.arrays import Rows
from nearkin.pipeline.recommender import Recommender
from nearkin.query.request import Request as Asking
from nearkin.query.request import Shelf
from nearkin.store.experiment import POPULAR
from nearkin_server.console import cards, finding, item_map
from nearkin_server.console.forms import page_number, version_number
from nearkin_server.console.open_versions import OpenVersions
from nearkin_server.console.paging import PAGE_LENGTH, Page, page_of
from nearkin_server.console.rendering import page
from nearkin_server.console.standing import Standing, standing_of
from nearkin_server.serving.arms import Route, route_of
from nearkin_server.serving.live_model import LiveModel
from nearkin_server.serving.live_models import LiveModels

R = TypeVar("R")

_MOST_CLICKS = 30  # they travel in the address
_FEW = 6


@dataclass(frozen=True)
class Visit:
    request: Request
    model: LiveModel
    open_versions: OpenVersions
    standing: Standing
    usual: int  # the version that a page shows unasked

    @property
    def version(self) -> int:
        return version_number(self["version"]) or self.usual

    def __getitem__(self, name: str) -> str:
        return self.request.query_params.get(name, "")

    def shelf(self, shelves: Iterable[Shelf]) -> Shelf | None:
        """The one that is asked for, if it is among these."""
        return next((shelf for shelf in shelves if shelf == self["shelf"]), None)

    def route(self, asking: Asking) -> Route | None:
        """Who would answer this request. None while no version does."""
        served = self.model.served
        return route_of(served, self.model.arms, asking) if served else None

    async def view(self, look: Callable[[Recommender], R], version: int | None = None) -> R:
        version = version or self.version
        return await self.open_versions.view(self.model, version, lambda o: look(o.recommender))

    async def show(self, template: str, **values: Any) -> Response:
        values |= {"standing": self.standing, "version": self.version, "usual": self.usual}
        values |= {"pinned": None if self.version == self.usual else self.version}
        values |= {"asked_version": version_number(self["version"])}
        name = self.standing.name
        return await asyncio.to_thread(page, self.request, template, model=name, **values)


async def visited(
    models: LiveModels,
    open_versions: OpenVersions,
    respond: Callable[[Visit], Awaitable[Response]],
    request: Request,
) -> Response:
    model = await models.named(request.path_params["model"])
    standing = await asyncio.to_thread(standing_of, model)
    shown = standing.answering or standing.unloaded
    usual = shown.version if shown else next(iter(standing.versions), 1)
    return await respond(Visit(request, model, open_versions, standing, usual))


async def trying(visit: Visit) -> Response:
    """A stranger's clicks are the request's `history`, so nothing is recorded."""
    words = visit["q"].strip()
    number = page_number(visit.request)
    ids = list(dict.fromkeys(visit.request.query_params.getlist("click")))[-_MOST_CLICKS:]

    def look(shown: Recommender) -> dict[str, Any]:
        clicked = cards.cards(shown, ids)
        known = [card.id for card in clicked]
        rows = finding.items_with(shown, words) if words else np.empty(0, np.int64)
        asking = Asking(history=known, include_seen=False)
        shelves = [shelf for shelf in cards.shelves(shown, asking) if shelf != Shelf.AGAIN]
        asking = replace(asking, shelf=visit.shelf(shelves))
        [before] = shown.recommend([replace(asking, history=known[:-1] or known)])
        return {
            "clicked": clicked,
            "found": _page_of_items(shown, rows[shown.items.shown[rows]], number, _FEW),
            "offer": cards.offer(shown, asking),
            "shelves": shelves,
            "shelf": asking.shelf,
            "before": before.items,
        }

    return await visit.show("try", words=words, **await visit.view(look))


async def users(visit: Visit) -> Response:
    rival = version_number(visit["compare"])
    number = page_number(visit.request)
    user = visit["user"] and await visit.view(lambda r: finding.user_meant(r, visit["user"]))

    def listed(shown: Recommender) -> Page[finding.User]:
        ids = finding.users_with(shown, user)
        return page_of(len(ids), number, lambda part: finding.described(shown, ids[part]))

    if not user:
        return await visit.show("users", user=user, rival=rival, users=await visit.view(listed))
    history = await visit.view(lambda shown: cards.history(shown, user, number))
    asked_version = version_number(visit["version"])
    own = visit.route(Asking(user, shelf=visit.shelf(Shelf)))
    first = asked_version or (own.served.version if own else visit.usual)
    versions = dict.fromkeys([first, rival or first])
    each = [await visit.view(lambda r: cards.shelves(r, Asking(user)), one) for one in versions]
    shelves = [shelf for shelf in each[0] if shelf in each[-1]]
    asking = Asking(user, shelf=visit.shelf(shelves), query=visit["q"].strip())
    arm = own.arm if own else ""
    is_popular = arm == POPULAR and not asked_version and rival != first
    offers = {}
    for version in versions:
        offer = partial(cards.offer, request=asking, popular=is_popular and version == first)
        offers[version] = await visit.view(offer, version)
    alike = None if history.total else await visit.view(listed)
    asked = {"user": user, "rival": rival, "shelf": asking.shelf, "words": asking.query}
    asked |= {"arm": arm, "popular_version": first if is_popular else None}
    return await visit.show(
        "user", history=history, offers=offers, users=alike, shelves=shelves, **asked
    )


async def items(visit: Visit) -> Response:
    words = visit["q"].strip()
    number = page_number(visit.request)

    def look(shown: Recommender) -> dict[str, Any]:
        rows = finding.items_with(shown, words)
        kinds = {
            "all": rows,
            "new": rows[rows >= len(shown.items.trained)],
            "hidden": rows[~shown.items.shown[rows]],
        }
        kind = visit["kind"] if visit["kind"] in kinds else "all"
        return {
            "kind": kind,
            "counts": {name: len(those) for name, those in kinds.items()},
            "found": _page_of_items(shown, kinds[kind], number),
            "most": int(shown.state.popularity[rows].max(initial=1)),
        }

    return await visit.show("items", words=words, **await visit.view(look))


async def item(visit: Visit) -> Response:
    def look(shown: Recommender) -> dict[str, Any]:
        [id] = shown.spelling.items([visit["id"]])
        basket = Asking(history=[id], shelf=Shelf.TOGETHER)
        is_in_baskets = basket.shelf in cards.shelves(shown, basket)
        return {
            "similar": cards.similar(shown, id),
            "item": cards.cards(shown, [id])[0],
            "together": cards.offer(shown, basket) if is_in_baskets else None,
            "audience": shown.audience(id, _FEW) if visit["audience"] else None,
        }

    return await visit.show("item", **await visit.view(look))


async def mapped(visit: Visit) -> Response:
    """Around `id`, or around the best match of `q`, or else the most popular items."""
    words = visit["q"].strip()
    colour = visit["colour"]
    found = []
    if words:
        matches = await visit.view(lambda r: _page_of_items(r, finding.items_with(r, words), 1))
        found = list(matches.rows[:_FEW])
    if id := visit["id"] or (found[0].id if found else ""):
        drawn = await visit.view(lambda shown: item_map.around(shown, id, colour))
    else:
        drawn = await visit.open_versions.view(
            visit.model, visit.version, lambda opened: item_map.overview(opened, colour)
        )
    return await visit.show("map", map=drawn, words=words, found=found)


PAGES = {"try": trying, "users": users, "items": items, "item": item, "map": mapped}


def _page_of_items(
    shown: Recommender, rows: Rows, number: int, length: int = PAGE_LENGTH
) -> Page[cards.Card]:
    return page_of(
        len(rows), number, lambda part: cards.cards(shown, shown.items.ids(rows[part])), length
    )
