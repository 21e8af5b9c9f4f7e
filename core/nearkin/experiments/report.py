"""What an experiment has found so far."""

import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from nearkin.errors import suggest
from nearkin.events.shown import DAYS_KEPT
from nearkin.experiments.counting import Counts
from nearkin.experiments.statistics import RISK, UNDECIDED, Sample, Verdict, compare, misfit
from nearkin.manifest import iso_time
from nearkin.store.experiment import Experiment

ON_SHOWN, VALUE = "events on shown items", "value"
_MOST_TYPES = 12


@dataclass(frozen=True)
class Figure:
    """One measure in one arm. The first arm has no lift and no verdict."""

    measure: str
    type: str | None  # where it counts the users with an event of this type
    total: float
    per_user: float
    verdict: Verdict | None = None
    lift: float | None = None
    low: float | None = None
    high: float | None = None

    @property
    def cells(self) -> tuple[str, str, str, str]:
        """The total, the mean, the lift and its interval, as people read them."""
        total = f"{self.total:,.{2 * (self.measure == VALUE)}f}"
        mean = f"{self.per_user:,.3f}" if self.type is None else f"{self.per_user:.2%}"
        interval = "" if self.low is None else f"{self.low:+.1%} to {self.high:+.1%}"
        return total, mean, "" if self.lift is None else f"{self.lift:+.1%}", interval


@dataclass(frozen=True)
class ArmReport:
    name: str
    share: float
    users: int
    lists: int
    dropped: int
    versions: list[int]
    figures: list[Figure]

    def measures(self, verdict: Verdict, goal: str) -> list[str]:
        """Not the events on shown items: a list can show what people would have bought anyway."""
        deciding = (f for f in self.figures if not goal or f.type in (goal, None))
        return [f.measure for f in deciding if f.verdict == verdict and f.measure != ON_SHOWN]


@dataclass(frozen=True)
class Report:
    name: str
    started: str
    stopped: str | None
    arms: list[ArmReport]
    winner: str | None
    summary: str
    warnings: list[str]


def report(experiment: Experiment, counted: Mapping[str, Counts]) -> Report:
    counts = [counted.get(arm.name, Counts()) for arm in experiment.arms]
    types = sum((Counter(one.users_by_type) for one in counts), Counter[str]())
    goal = experiment.goal
    kinds = sorted(sorted(types, key=lambda kind: (kind != goal, -types[kind], kind))[:_MOST_TYPES])
    has_value = any(one.value[1] for one in counts)
    samples = [_samples(one, kinds, has_value) for one in counts]
    risk = RISK / (len(samples[0]) * (len(samples) - 1))  # so that all the intervals hold at once
    arms = [
        ArmReport(
            *(arm.name, arm.share, one.users, one.lists, one.dropped, one.versions),
            _figures(own, None if own is samples[0] else samples[0], risk),
        )
        for arm, one, own in zip(experiment.arms, counts, samples, strict=True)
    ]
    winner, summary = _conclusion(arms, goal)
    warnings = _warnings(experiment, arms, types)
    if misfit([arm.users for arm in arms], [arm.share for arm in arms]):
        winner, summary = None, "No winner is named, as the arms' sizes do not fit their shares."
        warnings.append(
            "The arms' sizes do not fit their shares, so their users may differ too. Look for an "
            "arm whose requests fail or time out, and for lists that were dropped."
        )
    stopped = None if experiment.stopped is None else iso_time(experiment.stopped)
    started = iso_time(experiment.started)
    return Report(experiment.name, started, stopped, arms, winner, summary, warnings)


_Samples = dict[tuple[str, str | None], Sample]


def _samples(counts: Counts, kinds: Sequence[str], has_value: bool) -> _Samples:
    samples: _Samples = {}
    for kind in kinds:
        users = counts.users_by_type.get(kind, 0)
        samples[f"users with {kind or 'an event'}", kind] = Sample(counts.users, users, users)
    samples[ON_SHOWN, None] = Sample(counts.users, *counts.on_shown)
    if has_value:
        samples[VALUE, None] = Sample(counts.users, *counts.value)
    return samples


def _figures(samples: _Samples, base: _Samples | None, risk: float) -> list[Figure]:
    return [
        Figure(*key, own.total, own.mean, **(vars(compare(own, base[key], risk)) if base else {}))
        for key, own in samples.items()
    ]


def _conclusion(arms: Sequence[ArmReport], goal: str) -> tuple[str | None, str]:
    """An arm beats another if it is better by some measure, and worse by none."""
    base, *others = arms
    sentences, ahead, behind = [], [], []
    for arm in others:
        better, worse = arm.measures("better", goal), arm.measures("worse", goal)
        ahead += [arm] * bool(better and not worse)
        behind += [arm] * bool(worse and not better)
        found = [
            f"{verdict} in {', '.join(measures)}"
            for verdict, measures in (("better", better), ("worse", worse))
            if measures
        ]
        said = f"is {' and '.join(found)}" if found else f"it is {UNDECIDED}"
        subject = f"the arm {arm.name} {said}" if found else f"{said} for the arm {arm.name}"
        sentences.append(f"Against the arm {base.name}, {subject}.")
    if not any(arm.measures("better", goal) or arm.measures("worse", goal) for arm in others):
        return None, f"It is {UNDECIDED}."
    winner = base.name if behind == others else ahead[0].name if len(ahead) == 1 else None
    return winner, " ".join([f"The arm {winner} wins."] * bool(winner) + sentences)


def _warnings(
    experiment: Experiment, arms: Sequence[ArmReport], types: Collection[str]
) -> list[str]:
    warnings = []
    if not any(arm.lists for arm in arms):
        warnings.append(
            "No list is logged. A request takes part if it names a user or a visitor, and the "
            "report must read the servers' event log."
        )
    if dropped := sum(arm.dropped for arm in arms):
        warnings.append(
            f"Lists that were shown and not logged, as the event log did not keep up: {dropped:,}."
        )
    if time.time() - experiment.started > DAYS_KEPT * 86400:
        warnings.append(f"Lists are kept for {DAYS_KEPT} days, so the earliest no longer count.")
    if len(types) > _MOST_TYPES:
        warnings.append(f"Of {len(types):,} types of event, the {_MOST_TYPES} commonest are shown.")
    if types and (goal := experiment.goal) and goal not in types:
        warnings.append(f"No event has the goal's type, {goal}. {suggest(goal, types)}")
    return warnings
