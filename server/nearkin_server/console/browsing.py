"""The pages about users and items. Each takes `?version=N`, and otherwise shows the live one."""

import asyncio
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from starlette.requests import Request
from starlette.responses import Response

from nearkin.store.listing import Listed, list_versions
from nearkin_server.console import cards
from nearkin_server.console.forms import version_number
from nearkin_server.console.item_map import item_map
from nearkin_server.console.open_versions import OpenVersion, OpenVersions
from nearkin_server.console.rendering import page
from nearkin_server.serving.live_model import LiveModel
from nearkin_server.serving.live_models import LiveModels

R = TypeVar("R")


class _Visit(NamedTuple):
    request: Request
    model: LiveModel
    open_versions: OpenVersions
    versions: dict[int, Listed]  # the readable ones, newest first
    version: int
    pinned: int | None  # what links pass on: the version, unless that is the live one

    async def view(self, look: Callable[[OpenVersion], R], version: int | None = None) -> R:
        return await self.open_versions.view(self.model, version or self.version, look)

    async def show(self, template: str, **values: Any) -> Response:
        values |= {"versions": self.versions, "version": self.version, "pinned": self.pinned}
        name = self.model.stored.name
        return await asyncio.to_thread(page, self.request, template, model=name, **values)


class Browsing:
    def __init__(self, models: LiveModels, open_versions: OpenVersions) -> None:
        self._models, self._open_versions = models, open_versions

    async def users(self, request: Request) -> Response:
        visit, user = await self._visit(request), request.query_params.get("user", "")
        rival = version_number(request.query_params.get("compare"))
        if not user:
            some = await visit.view(lambda shown: cards.some_users(shown.recommender))
            return await visit.show("users", user=user, rival=rival, suggested=some)
        portraits = {
            version: await visit.view(
                lambda shown: cards.portrait(shown.recommender, user), version
            )
            for version in dict.fromkeys([visit.version, rival or visit.version])
        }
        return await visit.show("user", user=user, rival=rival, portraits=portraits)

    async def items(self, request: Request) -> Response:
        visit, words = await self._visit(request), request.query_params.get("q", "")
        found, total = await visit.view(lambda shown: cards.search(shown.recommender, words))
        return await visit.show("items", words=words, found=found, total=total)

    async def item(self, request: Request) -> Response:
        visit, id = await self._visit(request), request.query_params.get("id", "")

        def look(shown: OpenVersion) -> tuple[list[cards.Entry], list[cards.Card]]:
            similar = cards.similar(shown.recommender, id)
            return similar, cards.cards(shown.recommender, [id])

        similar, [item] = await visit.view(look)
        return await visit.show("item", item=item, similar=similar)

    async def map(self, request: Request) -> Response:
        visit, colour = await self._visit(request), request.query_params.get("colour")
        return await visit.show("map", map=await visit.view(lambda shown: item_map(shown, colour)))

    async def _visit(self, request: Request) -> _Visit:
        model = await self._models.named(request.path_params["model"])
        listed = await asyncio.to_thread(lambda: list(list_versions(model.stored)))
        versions = {one.version: one for one in reversed(listed) if one.manifest}
        live = await asyncio.to_thread(model.stored.live) or next(iter(versions), 1)
        version = version_number(request.query_params.get("version")) or live
        pinned = None if version == live else version
        return _Visit(request, model, self._open_versions, versions, version, pinned)
