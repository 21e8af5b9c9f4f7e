"""Starts, stops and reports a stored model's experiments.

An experiment is an A/B test whose sides (arms) are versions of the model, or its popular list.
Starting and stopping only change the model's stored state, which servers follow. An arm's version
is "spared", that is kept from pruning, while it may still be the winner.
"""

import time
from collections.abc import Iterable
from dataclasses import replace

from nearkin.data.weighting import Weighting
from nearkin.errors import ConflictError, InputError, NotFoundError, suggest
from nearkin.events.log import EventLog
from nearkin.experiments.counting import count
from nearkin.experiments.report import Report, report
from nearkin.experiments.traffic import who_answers
from nearkin.jobs.placement_needs import unmet_needs
from nearkin.plugin.registry import Registry
from nearkin.store.experiment import LIVE, POPULAR, Arm, Experiment
from nearkin.store.state import ModelState
from nearkin.store.store import StoredModel

WINNER_UNKNOWN = "The report cannot be read, so the version of every arm is spared."
_REMEMBERED = 20  # experiments of a model, besides older ones whose winner is not yet chosen


def start(
    stored: StoredModel, name: str, arms: Iterable[Arm], registry: Registry, goal: str = ""
) -> Experiment:
    """Start an experiment, provided each arm's version loads and meets the placements' needs."""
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
        for version in experiment.versions:
            if version not in state.versions:
                raise NotFoundError(
                    f"The model {stored.name} has no version {version}. `nearkin versions` lists "
                    "them."
                )
        latest = state.experiments[-_REMEMBERED + 1 :]
        earlier = (one for one in state.experiments if one in latest or one.unchosen)
        return replace(state, experiments=(*earlier, replace(experiment, started=time.time())))

    stored.require()
    started(stored.state())  # a dry run, so that the quick refusals come before any loading
    _check_versions(stored, experiment.versions, registry)
    return stored.change(started).experiments[-1]


def _check_versions(stored: StoredModel, versions: Iterable[int], registry: Registry) -> None:
    live = stored.load(registry)
    placements = stored.state().placements
    for version in versions:
        need = next(unmet_needs(stored.load(registry, version), live, placements), None)
        if need is not None:
            raise InputError(f"Version {version} cannot be an arm. {need}")


def stop(stored: StoredModel, name: str = "", *, keep: str = "") -> Experiment:
    """Stop the named experiment, or else the latest. It may already have been stopped.

    `keep` chooses an arm, whose version goes live. Without it, the version of every arm is spared
    until `spare_only_winner`. So a stop needs no event log, and never loses the winner.
    """

    def stopped(state: ModelState) -> ModelState:
        ended = _named(state, stored, experiment.name).ended()
        return state.with_experiment(replace(ended, unchosen=()) if keep else ended)

    stored.require()
    experiment = _named(stored.state(), stored, name)
    kept_version = _kept_version(experiment, keep) if keep else None
    if kept_version is not None:
        stored.promote(kept_version)  # first, so that nothing changes if it is damaged
    return _named(stored.change(stopped), stored, experiment.name)


def spare_only_winner(stored: StoredModel, final: Report) -> None:
    """Given a stopped experiment's report, let the versions that did not win be pruned."""

    def released(state: ModelState) -> ModelState:
        experiment = _named(state, stored, final.name)
        losers = {arm.version for arm in experiment.arms if arm.name != final.winner}
        return state.with_experiment(experiment.releasing({*losers, state.live}))

    stored.change(released)


def report_of(stored: StoredModel, log: EventLog, weighting: Weighting, name: str = "") -> Report:
    """The named or latest experiment's report. `weighting` is the live version's."""
    stored.require()
    state = stored.state()
    experiment = _named(state, stored, name)
    log.require()
    found = report(experiment, count(log, experiment, weighting))
    return replace(found, answering=who_answers(state.live, state.experiment))


def _kept_version(experiment: Experiment, name: str) -> int | None:
    """The version of the arm to keep. None for `live`, which may be kept even if it was no arm."""
    arms = {arm.name: arm for arm in experiment.arms}
    if name == LIVE:
        return None
    if name == POPULAR:
        raise InputError(
            "The arm popular is no version, so it cannot be kept. To serve the best sellers, "
            "train with --method popular."
        )
    if name not in arms:
        raise InputError(
            f"The experiment {experiment.name} has no arm {name[:80]!r}. It has: {', '.join(arms)}."
        )
    return arms[name].version


def _named(state: ModelState, stored: StoredModel, name: str) -> Experiment:
    if not state.experiments:
        raise NotFoundError(
            f"The model {stored.name} has had no experiment. `nearkin experiment start` starts one."
        )
    by_name = {experiment.name: experiment for experiment in state.experiments}
    if name and name not in by_name:
        raise NotFoundError(f"There is no experiment {name[:80]}. {suggest(name[:80], by_name)}")
    return by_name[name] if name else state.experiments[-1]
