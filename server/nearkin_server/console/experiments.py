"""The page of a model's experiments, and the actions on it."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from nearkin.store.experiment import Arm
from nearkin_proto.v1 import models_pb2 as pb
from nearkin_server.console.forms import read_action
from nearkin_server.console.rendering import link, page
from nearkin_server.console.standing import standing_of
from nearkin_server.serving.live_models import LiveModels


@dataclass(frozen=True)
class Experiments:
    models: LiveModels
    handlers: Mapping[str, Callable[[Any], Any]]

    async def show(self, request: Request) -> Response:
        model = await self.models.named(request.path_params["model"])
        state = await asyncio.to_thread(model.stored.state)
        report = None
        if state.experiments:
            report = await self.models.report(model, request.query_params.get("name", ""))
        shown = (one for one in state.experiments if report and one.name == report.name)
        return page(
            request,
            "experiments",
            model=model.stored.name,
            standing=await asyncio.to_thread(standing_of, model),
            state=state,
            experiment=next(shown, None),
            report=report,
        )

    async def start(self, request: Request) -> Response:
        model = request.path_params["model"]
        form = await read_action(request)
        message = pb.StartExperimentRequest(
            model=model, name=form.get("name", ""), goal=form.get("goal", "").strip()
        )
        given = (f"{key[4:]}={share}" for key, share in form.items() if key.startswith("arm-"))
        for arm in (arm for arm in map(Arm.parse, given) if arm.share):
            message.arms.add(name=arm.name, share=arm.share)
        await self.handlers["StartExperiment"](message)
        return RedirectResponse(link(model, "experiments"), 303)

    async def stop(self, request: Request) -> Response:
        model = request.path_params["model"]
        form = await read_action(request)
        name = form.get("name", "")
        message = pb.StopExperimentRequest(model=model, name=name, keep=form.get("keep", ""))
        await self.handlers["StopExperiment"](message)
        return RedirectResponse(link(model, "experiments", name=name), 303)
