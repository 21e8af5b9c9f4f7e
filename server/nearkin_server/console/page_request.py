"""A browser's request for a console page about one model, with what all those pages need.

A page shows the version that `?version=N` names, or else the one that answers the API.
"""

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
from nearkin_server.console.model_status import ModelStatus, read_status
from nearkin_server.console.open_versions import OpenVersions
from nearkin_server.console.rendering import page
from nearkin_server.serving.arms import route_of
from nearkin_server.serving.live_model import LiveModel
from nearkin_server.serving.live_models import LiveModels

R = TypeVar("R")


class Answerer(NamedTuple):
    """The version, and the side (arm) of any experiment, that makes the list which a page shows."""

    version: int
    arm: str = ""  # that of the request, in a running experiment
    is_popular: bool = False  # True for the version's popular list, which an arm may be


@dataclass(frozen=True)
class PageRequest:
    request: HttpRequest
    model: LiveModel
    open_versions: OpenVersions
    model_status: ModelStatus
    usual: int  # the version that a page shows unless it is asked for another

    def __getitem__(self, name: str) -> str:
        """A parameter of the address, or "" if it is absent."""
        return self.request.query_params.get(name, "")

    @property
    def model_name(self) -> str:
        return self.model_status.name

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
        """The shelf that the address names, if it is among these."""
        return next((shelf for shelf in shelves if shelf == self["shelf"]), None)

    def answerer(self, request: Request) -> Answerer:
        """Who would answer this request in the API, unless the address names a version."""
        live = self.model.served
        if live is None:
            return Answerer(self.version)
        route = route_of(live, self.model.arms, request)
        if self.asked_version:
            return Answerer(self.asked_version, route.arm)
        return Answerer(route.served.version, route.arm, route.arm == POPULAR)

    async def view(self, read: Callable[[Recommender], R], version: int | None = None) -> R:
        """Run `read` in a thread, on the page's version or on another."""
        return await self.open_versions.view(self.model, version or self.version, read)

    async def show(self, template: str, status: int = 200, **values: Any) -> Response:
        """Render a template, with these values and with those that the page's frame needs."""
        common = {
            "model": self.model_name,
            "model_status": self.model_status,
            "version": self.version,
            "usual": self.usual,
            "pinned": None if self.version == self.usual else self.version,
            "asked_version": self.asked_version,
        }
        return await asyncio.to_thread(page, self.request, template, status, **common | values)


async def answer_for_model(
    models: LiveModels,
    open_versions: OpenVersions,
    respond: Callable[[PageRequest], Awaitable[Response]],
    request: HttpRequest,
) -> Response:
    """Find the model that the address names, and let `respond` make the page."""
    model = await models.named(request.path_params["model"])
    model_status = await asyncio.to_thread(read_status, model)
    shown = model_status.answering or model_status.unloaded
    usual = shown.version if shown else next(iter(model_status.versions), 1)
    return await respond(PageRequest(request, model, open_versions, model_status, usual))
