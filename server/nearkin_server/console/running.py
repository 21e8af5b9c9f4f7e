"""The pages about models, versions and jobs, and the actions on them."""

import asyncio
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from nearkin.errors import ConflictError, InputError, NearkinError
from nearkin.store.listing import Listed, State, list_versions
from nearkin_proto.v1 import models_pb2 as pb
from nearkin_server.console.forms import read_form, version_number
from nearkin_server.console.rendering import link, page
from nearkin_server.http.guard import is_from_own_page
from nearkin_server.serving.live_model import LiveModel
from nearkin_server.serving.live_models import LiveModels
from nearkin_server.statuses import ForbiddenError
from nearkin_server.training.records import JobRecords, has_ended, outcome_of

_CHARTED_VERSIONS = 10
_SHOWN_JOBS = 50


@dataclass(frozen=True)
class Standing:
    """A model's versions, oldest first, and what is wrong with it."""

    name: str
    versions: list[Listed]
    problem: str

    @property
    def live(self) -> Listed | None:
        return next((listed for listed in self.versions if listed.state is State.LIVE), None)


class Running:
    """Actions go through the RPCs' handlers, so they are checked, counted and logged alike."""

    def __init__(
        self, models: LiveModels, records: JobRecords, handlers: Mapping[str, Callable[[Any], Any]]
    ) -> None:
        self._models, self._records, self._handlers = models, records, handlers

    async def models(self, request: Request) -> Response:
        models = await self._models.stored()
        standings = await asyncio.to_thread(lambda: [_standing(model) for model in models])
        return page(request, "models", standings=standings)

    async def versions(self, request: Request) -> Response:
        model = await self._models.named(request.path_params["model"])
        return await asyncio.to_thread(_versions_page, request, model)

    async def jobs(self, request: Request) -> Response:
        jobs = await asyncio.to_thread(self._records.all)
        under_way = [job for job in jobs if not has_ended(job)]
        ended = [(job, outcome_of(job)) for job in jobs if has_ended(job)][:_SHOWN_JOBS]
        cancelling = request.query_params.get("cancel")
        return page(request, "jobs", under_way=under_way, ended=ended, cancelling=cancelling)

    async def promote(self, request: Request) -> Response:
        name, version = request.path_params["model"], (await _action(request)).get("version")
        await self._handlers["Promote"](
            pb.PromoteRequest(model=name, version=version_number(version) or 0)
        )
        return RedirectResponse(link(name), 303)

    async def rollback(self, request: Request) -> Response:
        """A second click finds that the first has done what it asks for."""
        name = request.path_params["model"]
        stored = (await self._models.named(name)).stored
        wanted = version_number((await _action(request)).get("to"))
        state = await asyncio.to_thread(stored.state)
        if (live := state.live) and wanted == state.previous:
            with suppress(ConflictError):
                await self._handlers["Rollback"](
                    pb.RollbackRequest(model=name, expected_version=live)
                )
        if wanted != await asyncio.to_thread(stored.live):
            raise InputError("The live version has changed since that page was shown. Look again.")
        return RedirectResponse(link(name), 303)

    async def cancel(self, request: Request) -> Response:
        id = (await _action(request)).get("id", "")
        await self._handlers["CancelJob"](pb.CancelJobRequest(id=id))
        return RedirectResponse("/jobs", 303)


async def _action(request: Request) -> dict[str, str]:
    """The form. A cookie comes with any page's request, so silence about the page is not enough."""
    if not is_from_own_page(request):
        raise ForbiddenError("Only the console's own pages may ask for this. A program uses /v1.")
    return await read_form(request)


def _standing(model: LiveModel) -> Standing:
    try:
        versions = list(list_versions(model.stored))
    except NearkinError as error:  # one damaged model must not hide the others
        return Standing(model.stored.name, [], str(error))
    return Standing(model.stored.name, versions, str(model.problem or ""))


def _versions_page(request: Request, model: LiveModel) -> Response:
    standing = _standing(model)
    measured = [
        (listed, quality.model["ndcg@20"], quality.popularity["ndcg@20"])
        for listed in standing.versions
        if listed.manifest and (quality := listed.manifest.metrics)
    ][-_CHARTED_VERSIONS:]
    return page(
        request,
        "versions",
        model=standing.name,
        standing=standing,
        measured=measured,
        ticks=_ticks(max((max(figures) for _, *figures in measured), default=0)),
        previous=model.stored.previous(),
        promotions=model.stored.promotions(),
    )


def _ticks(highest: float) -> list[float]:
    """Round values from 0 to just above the highest."""
    highest = max(1.08 * highest, 0.001)
    scale = 10 ** math.floor(math.log10(highest / 5))
    step = next(size * scale for size in (1, 2, 5, 10) if 5 * size * scale >= highest)
    return [step * number for number in range(math.ceil(highest / step) + 1)]
