"""The console's page of a model's experiments (A/B tests), and the forms that start and stop one.

An arm is one side of an experiment: the live version, another version, or the popular items. The
forms call the same handlers as the RPCs do.
"""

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
from nearkin_server.console.page_request import PageRequest
from nearkin_server.console.rendering import link
from nearkin_server.serving.live_models import LiveModels

# The form has a field `arm-NAME` with each arm's percent.
_DEFAULT_FORM = {"baseline": LIVE, f"arm-{LIVE}": "50", f"arm-{POPULAR}": "50"}
_ANY_VALID_ARMS = Arm(LIVE, 50), Arm(POPULAR, 50)  # for checking a name by itself


@dataclass(frozen=True)
class ExperimentPages:
    models: LiveModels
    handlers: Mapping[str, Callable[[Any], Any]]  # of the RPCs, by name

    async def show(self, page_request: PageRequest) -> Response:
        """The report of the experiment `name`, or else of the latest, if there is any."""
        state = await asyncio.to_thread(page_request.model.stored.state)
        report = None
        experiment = None
        if state.experiments:
            report = await self.models.report(page_request.model, page_request["name"])
            by_name = {one.name: one for one in state.experiments}
            experiment = by_name.get(report.name)
        return await page_request.show(
            "experiments", state=state, experiment=experiment, report=report
        )

    async def show_form(self, page_request: PageRequest) -> Response:
        return await page_request.show("experiment_form", form=_DEFAULT_FORM, mistakes={})

    async def start(self, page_request: PageRequest) -> Response:
        """Start the form's experiment, or show the form again with its mistakes."""
        form = await read_action(page_request.request)
        mistakes = _mistakes_in(form) or await self._try_to_start(page_request, form)
        if mistakes:
            return await page_request.show("experiment_form", 400, form=form, mistakes=mistakes)
        return RedirectResponse(link(page_request.model_name, "experiments"), 303)

    async def stop(self, request: Request) -> Response:
        model = request.path_params["model"]
        form = await read_action(request)
        name = form.get("name", "")
        message = pb.StopExperimentRequest(model=model, name=name, keep=form.get("keep", ""))
        await self.handlers["StopExperiment"](message)
        return RedirectResponse(link(model, "experiments", name=name), 303)

    async def _try_to_start(
        self, page_request: PageRequest, form: Mapping[str, str]
    ) -> dict[str, str]:
        """Return what kept the experiment from starting, by field."""
        name = form.get("name", "").strip()
        goal = form.get("goal", "").strip()
        wanted = Experiment.new(name, _arms_of(form))
        message = pb.StartExperimentRequest(model=page_request.model_name, name=name, goal=goal)
        for arm in wanted.arms:
            message.arms.add(name=arm.name, share=arm.share)
        try:
            await self.handlers["StartExperiment"](message)
        except ConflictError as error:
            state = await asyncio.to_thread(page_request.model.stored.state)
            if not _is_same(state.experiment, name, wanted.arms, goal):
                return {"name": str(error)}
            await page_request.model.refresh()  # the first click of a double click has started it
        except (InputError, NotFoundError, StoreError) as error:  # a version is gone or damaged
            return {"arms": str(error)}
        return {}


def _is_same(running: Experiment | None, name: str, arms: tuple[Arm, ...], goal: str) -> bool:
    """Whether the running experiment is the one that the form asks for."""
    if running is None:
        return False
    return running.name == name and running.arms == arms and running.goal == goal


def _mistakes_in(form: Mapping[str, str]) -> dict[str, str]:
    """By field. The name and the arms are checked apart, so that both mistakes show at once."""
    mistakes = {}
    try:
        Experiment.new(form.get("name", "").strip(), _ANY_VALID_ARMS)
    except InputError as error:
        mistakes["name"] = str(error)
    try:
        Experiment.new("any", _arms_of(form))
    except InputError as error:
        mistakes["arms"] = str(error)
    return mistakes


def _arms_of(form: Mapping[str, str]) -> list[Arm]:
    """The arms that have a share in the form, the baseline first."""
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
