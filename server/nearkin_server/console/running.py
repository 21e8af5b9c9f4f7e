"""The pages about models, versions and jobs, and the actions on them."""

import asyncio
import shlex
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from nearkin.errors import ConflictError, InputError
from nearkin.locations import absolute
from nearkin_proto.v1 import models_pb2 as pb
from nearkin_server.console.forms import page_number, read_action, version_number
from nearkin_server.console.paging import page_of
from nearkin_server.console.rendering import link, page
from nearkin_server.console.standing import standing_of
from nearkin_server.serving.live_model import LiveModel
from nearkin_server.serving.live_models import LiveModels
from nearkin_server.settings import Settings
from nearkin_server.training.records import JobRecords, has_ended, outcome_of


class Running:
    """Actions go through the RPCs' handlers, so they are checked, counted and logged alike."""

    def __init__(
        self,
        models: LiveModels,
        records: JobRecords,
        handlers: Mapping[str, Callable[[Any], Any]],
        settings: Settings,
    ) -> None:
        self._models = models
        self._records = records
        self._handlers = handlers
        self._settings = settings

    async def models(self, request: Request) -> Response:
        models = await self._models.stored()
        standings = await asyncio.to_thread(lambda: [standing_of(model) for model in models])
        if standings:
            return page(request, "models", standings=standings)
        jobs = await asyncio.to_thread(self._jobs, 1)
        command = _train_command(self._settings)
        return page(request, "empty", command=command, **jobs)

    async def versions(self, request: Request) -> Response:
        model = await self._models.named(request.path_params["model"])
        return await asyncio.to_thread(_versions_page, request, model)

    async def jobs(self, request: Request) -> Response:
        return page(request, "jobs", **await asyncio.to_thread(self._jobs, page_number(request)))

    async def promote(self, request: Request) -> Response:
        name = request.path_params["model"]
        version = (await read_action(request)).get("version")
        await self._handlers["Promote"](
            pb.PromoteRequest(model=name, version=version_number(version) or 0)
        )
        return RedirectResponse(link(name), 303)

    async def rollback(self, request: Request) -> Response:
        """A second click finds that the first has done what it asks for."""
        name = request.path_params["model"]
        stored = (await self._models.named(name)).stored
        wanted = version_number((await read_action(request)).get("to"))
        state = await asyncio.to_thread(stored.state)
        if state.live and wanted == state.previous:
            with suppress(ConflictError):
                await self._handlers["Rollback"](
                    pb.RollbackRequest(model=name, expected_version=state.live)
                )
        if wanted != await asyncio.to_thread(stored.live):
            raise InputError("The live version has changed since that page was shown. Look again.")
        return RedirectResponse(link(name), 303)

    async def cancel(self, request: Request) -> Response:
        id = (await read_action(request)).get("id", "")
        await self._handlers["CancelJob"](pb.CancelJobRequest(id=id))
        return RedirectResponse("/jobs", 303)

    def _jobs(self, number: int) -> dict[str, Any]:
        jobs = self._records.all()
        ended = [(job, outcome_of(job)) for job in jobs if has_ended(job)]
        return {
            "under_way": [job for job in reversed(jobs) if not has_ended(job)],
            "silent": self._records.silent(),
            "ended": page_of(len(ended), number, lambda part: ended[part]),
        }


def _train_command(settings: Settings) -> str:
    """It trains into this server's store from any folder. An event log's URL may hold a secret."""
    job = ["--config", absolute(settings.job_file)] if settings.job_file else ["DATA"]
    model = ["--model", settings.model] * (settings.model != "default")
    events = ["--events", "URL"] * bool(settings.events)
    return shlex.join(
        ["nearkin", "train", *job, "--store", absolute(settings.store), *model, *events]
    )


def _versions_page(request: Request, model: LiveModel) -> Response:
    standing = standing_of(model)
    state = model.stored.state()
    return page(
        request,
        "versions",
        model=standing.name,
        standing=standing,
        previous=standing.versions.get(state.previous or 0),
        state=state,
    )
