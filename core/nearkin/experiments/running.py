"""Starts, stops and reports a stored model's experiments."""

import time
from collections.abc import Iterable
from dataclasses import replace

from nearkin.errors import ConflictError, NotFoundError, suggest
from nearkin.events.log import EventLog
from nearkin.experiments.counting import count
from nearkin.experiments.report import Report, report
from nearkin.plugin.registry import Registry
from nearkin.store.experiment import Arm, Experiment
from nearkin.store.state import ModelState
from nearkin.store.store import StoredModel

_REMEMBERED = 20


def start(
    stored: StoredModel, name: str, arms: Iterable[Arm], registry: Registry, goal: str = ""
) -> Experiment:
    """Nothing changes unless every arm's version loads."""
    experiment = Experiment.new(name, arms, goal)

    def started(state: ModelState) -> ModelState:
        if state.experiment is not None:
            raise ConflictError(
                f"The model {stored.name} is running the experiment {state.experiment.name}. "
                "Stop that one first."
            )
        if any(name == earlier.name for earlier in state.experiments):
            raise ConflictError(
                f"The model {stored.name} has had an experiment {name}, whose report would be "
                "hidden. Choose another name."
            )
        for version in experiment.versions - state.versions.keys():
            raise NotFoundError(
                f"The model {stored.name} has no version {version}. `nearkin versions` lists them."
            )
        earlier = state.experiments[-_REMEMBERED + 1 :]
        return replace(state, experiments=(*earlier, replace(experiment, started=time.time())))

    stored.require()
    started(stored.state())  # the quick refusals come first
    for version in None, *experiment.versions:
        stored.load(registry, version)
    return stored.change(started).experiments[-1]


def stop(stored: StoredModel, name: str = "") -> Experiment:
    """The one of this name, or else the latest. To stop it again changes nothing."""

    def stopped(state: ModelState) -> ModelState:
        if (named := _named(state, stored, name)).stopped is not None:
            return state
        ended = replace(named, stopped=time.time())
        return replace(state, experiments=(*state.experiments[:-1], ended))

    stored.require()
    return _named(stored.change(stopped), stored, name)


def report_of(stored: StoredModel, log: EventLog, name: str = "") -> Report:
    """Of the one with this name, or else of the latest."""
    stored.require()
    experiment = _named(stored.state(), stored, name)
    return report(experiment, count(log, experiment))


def _named(state: ModelState, stored: StoredModel, name: str) -> Experiment:
    if not state.experiments:
        raise NotFoundError(
            f"The model {stored.name} has had no experiment. `nearkin experiment start` starts one."
        )
    by_name = {experiment.name: experiment for experiment in state.experiments}
    if name and name not in by_name:
        raise NotFoundError(f"There is no experiment {name[:80]}. {suggest(name[:80], by_name)}")
    return by_name[name] if name else state.experiments[-1]
