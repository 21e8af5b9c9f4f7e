"""What the pages that show lists share. Each takes `?version=N`, or shows the one that answers."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from starlette.requests import Request as HttpRequest
from starlette.responses import Response

from nearkin.pipeline.recommender import Recommender
from nearkin.query.request import Request
from nearkin.query.shelf import Shelf
from nearkin.store.experiment import POPULAR
from nearkin_server.console.forms import page_number, version_number
from nearkin_server.console.open_versions import OpenVersions
from nearkin_server.console.rendering import page
from nearkin_server.console.standing import Standing, standing_of
from nearkin_server.serving.arms import route_of
from nearkin_server.serving.live_model import LiveModel
from nearkin_server.serving.live_models import LiveModels

R = TypeVar("R")


class Answerer(NamedTuple):
    """Who makes the list that a page shows."""

    version: int
    arm: str = ""  # that of the request, in a running experiment
    is_popular: bool = False  # True for the version's popular list, which an arm may be


@dataclass(frozen=True)
class Visit:
    request: HttpRequest
    model: LiveModel
    open_versions: OpenVersions
    standing: Standing
    usual: int  # the version that a page shows unasked

    def __getitem__(self, name: str) -> str:
        return self.request.query_params.get(name, "")

    @property
    def asked_version(self) -> int | None:
        return version_number(self["version"])

    @property
    def version(self) -> int:
        return self.asked_version or self.usual

    @property
    def page_number(self) -> int:
        return page_number(self.request)

    def shelf(self, shelves: Iterable[Shelf]) -> Shelf | None:
        """The one that is asked for, if it is among these."""
        return next((shelf for shelf in shelves if shelf == self["shelf"]), None)

    def answerer(self, request: Request) -> Answerer:
        """As the API routes the request, unless the page was asked for another version."""
        live = self.model.served
        if live is None:
            return Answerer(self.version)
        route = route_of(live, self.model.arms, request)
        if self.asked_version:
            return Answerer(self.asked_version, route.arm)
        return Answerer(route.served.version, route.arm, route.arm == POPULAR)

    async def view(self, look: Callable[[Recommender], R], version: int | None = None) -> R:
        return await self.open_versions.view(self.model, version or self.version, look)

    async def show(self, template: str, status: int = 200, **values: Any) -> Response:
        common = {
            "model": self.standing.name,
            "standing": self.standing,
            "version": self.version,
            "usual": self.usual,
            "pinned": None if self.version == self.usual else self.version,
            "asked_version": self.asked_version,
        }
        return await asyncio.to_thread(page, self.request, template, status, **common | values)


async def visited(
    models: LiveModels,
    open_versions: OpenVersions,
    respond: Callable[[Visit], Awaitable[Response]],
    request: HttpRequest,
) -> Response:
    model = await models.named(request.path_params["model"])
    standing = await asyncio.to_thread(standing_of, model)
    shown = standing.answering or standing.unloaded
    usual = shown.version if shown else next(iter(standing.versions), 1)
    return await respond(Visit(request, model, open_versions, standing, usual))
