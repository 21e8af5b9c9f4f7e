"""The page of a model's experiments, and the actions on it."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from nearkin.errors import ConflictError, InputError, NotFoundError, StoreError
from nearkin.store.experiment import LIVE, POPULAR, Arm, Experiment
from nearkin_proto.v1 import models_pb2 as pb
from nearkin_server.console.forms import read_action
from nearkin_server.console.rendering import link
from nearkin_server.console.visit import Visit
from nearkin_server.serving.live_models import LiveModels

_FIRST_FORM = {"baseline": LIVE, f"arm-{LIVE}": "50", f"arm-{POPULAR}": "50"}
_SOUND_ARMS = Arm(LIVE, 50), Arm(POPULAR, 50)


@dataclass(frozen=True)
class Experiments:
    models: LiveModels
    handlers: Mapping[str, Callable[[Any], Any]]

    async def show(self, visit: Visit) -> Response:
        state = await asyncio.to_thread(visit.model.stored.state)
        report = None
        if state.experiments:
            report = await self.models.report(visit.model, visit["name"])
        shown = (one for one in state.experiments if report and one.name == report.name)
        experiment = next(shown, None)
        return await visit.show("experiments", state=state, experiment=experiment, report=report)

    async def ask(self, visit: Visit) -> Response:
        return await visit.show("experiment_form", form=_FIRST_FORM, mistakes={})

    async def start(self, visit: Visit) -> Response:
        """A mistake brings the form back. A second click finds its experiment running."""
        form = await read_action(visit.request)
        name = form.get("name", "").strip()
        goal = form.get("goal", "").strip()
        mistakes = {}
        try:
            Experiment.new(name, _SOUND_ARMS)
        except InputError as error:
            mistakes["name"] = str(error)
        try:
            arms = Experiment.new("any", _arms_of(form)).arms
        except InputError as error:
            mistakes["arms"] = str(error)
        else:
            mistakes = mistakes or await self._started(visit, name, arms, goal)
        if mistakes:
            return await visit.show("experiment_form", 400, form=form, mistakes=mistakes)
        return RedirectResponse(link(visit.standing.name, "experiments"), 303)

    async def stop(self, request: Request) -> Response:
        model = request.path_params["model"]
        form = await read_action(request)
        name = form.get("name", "")
        message = pb.StopExperimentRequest(model=model, name=name, keep=form.get("keep", ""))
        await self.handlers["StopExperiment"](message)
        return RedirectResponse(link(model, "experiments", name=name), 303)

    async def _started(
        self, visit: Visit, name: str, arms: tuple[Arm, ...], goal: str
    ) -> dict[str, str]:
        """What kept it from starting, by field."""
        message = pb.StartExperimentRequest(model=visit.standing.name, name=name, goal=goal)
        for arm in arms:
            message.arms.add(name=arm.name, share=arm.share)
        try:
            await self.handlers["StartExperiment"](message)
        except ConflictError as error:
            running = (await asyncio.to_thread(visit.model.stored.state)).experiment
            if running is None or (running.name, running.arms, running.goal) != (name, arms, goal):
                return {"name": str(error)}
            await visit.model.refresh()
        except (InputError, NotFoundError, StoreError) as error:  # a version is gone or damaged
            return {"arms": str(error)}
        return {}


def _arms_of(form: Mapping[str, str]) -> list[Arm]:
    """Those with a share, the baseline first."""
    arms = [
        Arm.parse(f"{field.removeprefix('arm-')}={share}")
        for field, share in form.items()
        if field.startswith("arm-")
    ]
    arms = [arm for arm in arms if arm.share]
    baseline = form.get("baseline")
    if len(arms) > 1 and baseline and all(arm.name != baseline for arm in arms):
        raise InputError("The baseline has no share. Give it one, or choose another baseline.")
    return sorted(arms, key=lambda arm: arm.name != baseline)
