"""Builds an experiment's report from each arm's counts: lifts, verdicts, winner and warnings."""

import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass

from nearkin.errors import suggest
from nearkin.events.impressions import DAYS_KEPT
from nearkin.experiments.counting import ON_SHOWN, VALUE, Counts
from nearkin.experiments.statistics import (
    FEWEST_ACTIVE,
    RISK,
    UNDECIDED,
    Sample,
    Verdict,
    compare,
    misfit,
)
from nearkin.experiments.traffic import arm_title
from nearkin.manifest import iso_time
from nearkin.store.experiment import Experiment

_MOST_TYPES = 12
_NO_DIFFERENCE = "no clear difference"
_NOTABLE_CUT = 0.25  # of an arm's capped value


@dataclass(frozen=True)
class Figure:
    """One measure in one arm. The first arm has no lift and no verdict."""

    measure: str
    type: str | None  # where it counts the users with an event of this type
    total: float
    per_user: float  # this and the fields below use each user's capped amount
    verdict: Verdict | None = None
    lift: float | None = None
    low: float | None = None
    high: float | None = None

    @property
    def cells(self) -> tuple[str, str, str, str]:
        """The total, the mean, the lift and its interval, as people read them."""
        total = f"{self.total:,.2f}" if self.measure == VALUE else f"{self.total:,.0f}"
        mean = f"{self.per_user:,.3f}" if self.type is None else f"{self.per_user:.2%}"
        lift = "" if self.lift is None else f"{self.lift:+.1%}"
        interval = "" if self.low is None else f"{self.low:+.1%} to {self.high:+.1%}"
        return total, mean, lift, interval

    def decides(self, goal: str) -> bool:
        """Whether this measure can decide the winner.

        Events on shown items cannot: a list can show what people would have bought anyway.
        """
        if self.type is None:
            return self.measure == VALUE
        return not goal or self.type.lower() == goal.lower()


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
        """The deciding measures that have this verdict."""
        deciding = (figure for figure in self.figures if figure.decides(goal))
        return [figure.measure for figure in deciding if figure.verdict == verdict]


@dataclass(frozen=True)
class Report:
    name: str
    started: str
    stopped: str | None
    arms: list[ArmReport]
    winner: str | None
    summary: str
    warnings: list[str]
    goal: str = ""
    answering: str = ""  # who answers the model's requests now

    def verdict_of(self, figure: Figure) -> str:
        """The verdict as displayed. Once stopped, "too early" becomes "no clear difference"."""
        if self.stopped and figure.verdict == UNDECIDED:
            return _NO_DIFFERENCE
        return figure.verdict or ""


def report(experiment: Experiment, counted: Mapping[str, Counts]) -> Report:
    counts = [counted.get(arm.name, Counts()) for arm in experiment.arms]
    users_by_type = Counter[str]()
    for one in counts:
        users_by_type.update(one.users_by_type)
    arms = _arm_reports(experiment, counts, users_by_type)
    winner, summary = _conclusion(experiment, arms)
    warnings = _warnings(experiment, counts, users_by_type)
    if misfit([arm.users for arm in arms], [arm.share for arm in arms]):
        winner = None
        summary = "No winner is named, as the arms' sizes do not fit their shares."
        warnings.append(
            "The arms' sizes do not fit their shares, so their users may differ too. Look for an "
            "arm whose requests fail or time out, and for lists that were dropped."
        )
    started = iso_time(experiment.started)
    stopped = None if experiment.stopped is None else iso_time(experiment.stopped)
    return Report(
        experiment.name, started, stopped, arms, winner, summary, warnings, experiment.goal
    )


def _arm_reports(
    experiment: Experiment, counts: Sequence[Counts], users_by_type: Mapping[str, int]
) -> list[ArmReport]:
    types = _compared_types(users_by_type, experiment.goal)
    has_value = any(one.value[1] for one in counts)
    samples = [_samples(one, types, has_value) for one in counts]

    # A Bonferroni correction, so that all the intervals hold at once. A type that only a few users
    # have gets no verdict and takes no share of the risk, or one user could widen every interval.
    rare_types = sum(users_by_type[kind] < FEWEST_ACTIVE for kind in types)
    risk = RISK / ((len(samples[0]) - rare_types) * (len(samples) - 1))

    reports = []
    for arm, one, own in zip(experiment.arms, counts, samples, strict=True):
        figures = []
        for (measure, kind), sample in own.items():
            total = sample.total + one.beyond_cap.get(measure, 0)
            compared = {}
            if own is not samples[0]:
                compared = asdict(compare(sample, samples[0][measure, kind], risk))
            figures.append(Figure(measure, kind, total, sample.mean, **compared))
        reports.append(
            ArmReport(arm.name, arm.share, one.users, one.lists, one.dropped, one.versions, figures)
        )
    return reports


def _compared_types(users_by_type: Mapping[str, int], goal: str) -> list[str]:
    """The goal and the commonest others, by name."""

    def priority(kind: str) -> tuple[bool, int, str]:
        return kind.lower() != goal.lower(), -users_by_type[kind], kind

    return sorted(sorted(users_by_type, key=priority)[:_MOST_TYPES])


def _samples(
    counts: Counts, types: Sequence[str], has_value: bool
) -> dict[tuple[str, str | None], Sample]:
    """One arm's samples, keyed by (measure, event type)."""
    samples: dict[tuple[str, str | None], Sample] = {}
    for kind in types:
        users = counts.users_by_type.get(kind, 0)
        samples[f"users with {kind or 'an event'}", kind] = Sample(counts.users, users, users)
    samples[ON_SHOWN, None] = Sample(counts.users, *counts.on_shown)
    if has_value:
        samples[VALUE, None] = Sample(counts.users, *counts.value)
    return samples


def _conclusion(experiment: Experiment, arms: Sequence[ArmReport]) -> tuple[str | None, str]:
    """The winner and the summary. An arm beats another if it is better, and in no way worse."""
    base, *others = arms
    is_running = experiment.stopped is None
    undecided = f"it is {UNDECIDED}" if is_running else f"there was {_NO_DIFFERENCE}"
    ahead = []
    behind = []
    sentences = []
    has_findings = False
    for arm in others:
        better = arm.measures("better", experiment.goal)
        worse = arm.measures("worse", experiment.goal)
        findings = []
        if better:
            findings.append(f"better in {', '.join(better)}")
        if worse:
            findings.append(f"worse in {', '.join(worse)}")
        if better and not worse:
            ahead.append(arm)
        if worse and not better:
            behind.append(arm)
        if findings:
            has_findings = True
            said = f"{arm_title(arm.name)} is {' and '.join(findings)}"
        else:
            said = f"{undecided} for {arm_title(arm.name)}"
        sentences.append(f"Against {arm_title(base.name)}, {said}.")

    if not has_findings:
        return None, f"{undecided.capitalize()}."
    if behind == others:
        winner = base.name
    elif len(ahead) == 1:
        winner = ahead[0].name
    else:
        return None, " ".join(sentences)
    return winner, " ".join([f"{arm_title(winner).capitalize()} wins.", *sentences])


def _warnings(
    experiment: Experiment, counts: Sequence[Counts], types: Collection[str]
) -> list[str]:
    warnings = []
    if not any(one.lists for one in counts):
        warnings.append(
            "No list is logged. A request takes part if it names a user or a visitor, and the "
            "report must read the servers' event log."
        )
    dropped = sum(one.dropped for one in counts)
    if dropped:
        warnings.append(
            f"Lists that were shown and not logged, as the event log did not keep up: {dropped:,}."
        )
    if time.time() - experiment.started > DAYS_KEPT * 86400:
        warnings.append(f"Lists are kept for {DAYS_KEPT} days, so the earliest no longer count.")
    if len(types) > _MOST_TYPES:
        warnings.append(f"Of {len(types):,} types of event, the {_MOST_TYPES} commonest are shown.")
    for arm, one in zip(experiment.arms, counts, strict=True):
        cut = one.beyond_cap.get(VALUE, 0)
        if abs(cut) > _NOTABLE_CUT * abs(one.value[0]):
            warnings.append(
                f"A few users of {arm_title(arm.name)} have far more value than the rest. "
                f"{cut:,.2f} of it is in the total, and not in the comparison."
            )
    goal = experiment.goal
    if types and goal and goal.lower() not in map(str.lower, types):
        warnings.append(f"No event that counts has the goal's type, {goal}. {suggest(goal, types)}")
    return warnings
