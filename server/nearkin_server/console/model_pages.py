"""The console's pages about models, their versions and training jobs, with their buttons."""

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
from nearkin_server.console.model_status import read_status
from nearkin_server.console.paging import page_of
from nearkin_server.console.rendering import link, page
from nearkin_server.serving.live_model import LiveModel
from nearkin_server.serving.live_models import LiveModels
from nearkin_server.settings import Settings
from nearkin_server.training.records import JobRecords, has_ended, outcome_of


class ModelPages:
    """The handlers of the pages Models, Versions and Jobs, and of their buttons.

    A button calls the handler of the matching RPC, so it is checked, counted and logged as that is.
    """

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
        """The home page. For a store without models, it says how to train the first."""
        models = await self._models.stored()
        model_statuses = await asyncio.to_thread(lambda: [read_status(model) for model in models])
        if model_statuses:
            return page(request, "models", model_statuses=model_statuses)
        jobs = await asyncio.to_thread(self._jobs, 1)
        command = _train_command(self._settings)
        return page(request, "empty", command=command, **jobs)

    async def versions(self, request: Request) -> Response:
        model = await self._models.named(request.path_params["model"])
        return await asyncio.to_thread(_versions_page, request, model)

    async def jobs(self, request: Request) -> Response:
        jobs = await asyncio.to_thread(self._jobs, page_number(request))
        return page(request, "jobs", **jobs)

    async def promote(self, request: Request) -> Response:
        name = request.path_params["model"]
        form = await read_action(request)
        version = version_number(form.get("version")) or 0
        await self._handlers["Promote"](pb.PromoteRequest(model=name, version=version))
        return RedirectResponse(link(name), 303)

    async def rollback(self, request: Request) -> Response:
        """Roll back to the version that the form names, so a double click goes back only once."""
        name = request.path_params["model"]
        model = await self._models.named(name)
        stored = model.stored
        form = await read_action(request)
        wanted = version_number(form.get("to"))
        state = await asyncio.to_thread(stored.state)
        if state.live and wanted == state.previous:
            message = pb.RollbackRequest(model=name, expected_version=state.live)
            with suppress(ConflictError):
                await self._handlers["Rollback"](message)
        if wanted != await asyncio.to_thread(stored.live):
            raise InputError("The live version has changed since that page was shown. Look again.")
        return RedirectResponse(link(name), 303)

    async def cancel(self, request: Request) -> Response:
        form = await read_action(request)
        await self._handlers["CancelJob"](pb.CancelJobRequest(id=form.get("id", "")))
        return RedirectResponse("/jobs", 303)

    def _jobs(self, number: int) -> dict[str, Any]:
        """The template's values: the jobs under way, and page `number` of those that ended."""
        jobs = self._records.all()
        ended = [(job, outcome_of(job)) for job in jobs if has_ended(job)]
        return {
            "under_way": [job for job in reversed(jobs) if not has_ended(job)],
            "silent": self._records.silent(),
            "ended": page_of(len(ended), number, lambda part: ended[part]),
        }


def _train_command(settings: Settings) -> str:
    """The command that trains a first model into this server's store, from any folder."""
    job = ["--config", absolute(settings.job_file)] if settings.job_file else ["DATA"]
    command = ["nearkin", "train", *job, "--store", absolute(settings.store)]
    if settings.model != "default":
        command += ["--model", settings.model]
    if settings.events:
        command += ["--events", "URL"]  # the real one may hold a password
    return shlex.join(command)


def _versions_page(request: Request, model: LiveModel) -> Response:
    model_status = read_status(model)
    state = model.stored.state()
    return page(
        request,
        "versions",
        model=model_status.name,
        model_status=model_status,
        previous=model_status.versions.get(state.previous or 0),
        state=state,
    )
