"""Builds an experiment's report from each arm's counts: lifts, verdicts, winner and warnings.

An arm is one side of the A/B test, and the first arm is the base. Every other arm is compared with
it on each measure: the share of users with each type of event, the events on shown items, and the
value earned. A lift is the relative gain over the base.
"""

import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import NamedTuple

from nearkin.data.weighting import DAY
from nearkin.errors import suggest
from nearkin.events.impressions import DAYS_KEPT
from nearkin.experiments.counting import Counts
from nearkin.experiments.statistics import (
    FEWEST_ACTIVE,
    RISK,
    UNDECIDED,
    Sample,
    Verdict,
    compare,
    has_ratio_mismatch,
)
from nearkin.experiments.traffic import arm_title
from nearkin.manifest import iso_time
from nearkin.store.experiment import Experiment

ON_SHOWN = "events on shown items"
VALUE = "value"

_MOST_TYPES = 12  # the most types of event that a report compares
_NO_DIFFERENCE = "no clear difference"
_NOTABLE_CUT = 0.25  # warn if the cap cuts off more than this share of an arm's capped value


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
    dropped: int  # further lists that were shown, and could not be logged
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


class _Measured(NamedTuple):
    """One measure in one arm, before it is compared."""

    measure: str
    type: str | None
    sample: Sample
    cut_off: float = 0.0  # by the cap


def report(experiment: Experiment, counted: Mapping[str, Counts]) -> Report:
    counts = [counted.get(arm.name, Counts()) for arm in experiment.arms]
    users_by_type = Counter[str]()
    for one in counts:
        users_by_type.update(one.users_by_type)
    arms = _arm_reports(experiment, counts, users_by_type)
    winner, summary = _conclusion(experiment, arms)
    warnings = _warnings(experiment, counts, users_by_type)
    if has_ratio_mismatch([arm.users for arm in arms], [arm.share for arm in arms]):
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
    has_value = any(one.value.squares for one in counts)
    by_arm = [_measures(one, types, has_value) for one in counts]
    base = by_arm[0]

    # A Bonferroni correction, so that all the intervals hold at once. A type that only a few users
    # have gets no verdict and takes no share of the risk, or one user could widen every interval.
    rare_types = sum(users_by_type[kind] < FEWEST_ACTIVE for kind in types)
    comparisons = (len(base) - rare_types) * (len(by_arm) - 1)
    risk = RISK / comparisons

    reports = []
    for arm, one, measures in zip(experiment.arms, counts, by_arm, strict=True):
        figures = _figures(measures, base, risk)
        reports.append(
            ArmReport(arm.name, arm.share, one.users, one.lists, one.dropped, one.versions, figures)
        )
    return reports


def _figures(measures: list[_Measured], base: list[_Measured], risk: float) -> list[Figure]:
    """An arm's figures, each compared with the base's, unless this arm is the base."""
    figures = []
    for own, of_base in zip(measures, base, strict=True):
        comparison = {}
        if measures is not base:
            comparison = asdict(compare(own.sample, of_base.sample, risk))
        total = own.sample.total + own.cut_off
        figures.append(Figure(own.measure, own.type, total, own.sample.mean, **comparison))
    return figures


def _compared_types(users_by_type: Mapping[str, int], goal: str) -> list[str]:
    """The goal and the commonest others, by name."""

    def priority(kind: str) -> tuple[bool, int, str]:
        return kind.lower() != goal.lower(), -users_by_type[kind], kind

    return sorted(sorted(users_by_type, key=priority)[:_MOST_TYPES])


def _measures(counts: Counts, types: Sequence[str], has_value: bool) -> list[_Measured]:
    """One arm's measures. Every arm has the same ones, in the same order."""
    measures = []
    for kind in types:
        with_type = counts.users_by_type.get(kind, 0)  # each user's amount is 1 or 0
        sample = Sample(counts.users, total=with_type, squares=with_type)
        measures.append(_Measured(f"users with {kind or 'an event'}", kind, sample))
    amounts = {ON_SHOWN: counts.on_shown}
    if has_value:
        amounts[VALUE] = counts.value
    for measure, sums in amounts.items():
        sample = Sample(counts.users, sums.total, sums.squares)
        measures.append(_Measured(measure, None, sample, sums.cut_off))
    return measures


class _Findings(NamedTuple):
    """The deciding measures in which an arm is clearly better, or worse, than the first arm."""

    arm: str
    better: list[str]
    worse: list[str]

    def in_words(self, undecided: str) -> str:
        findings = []
        if self.better:
            findings.append(f"better in {', '.join(self.better)}")
        if self.worse:
            findings.append(f"worse in {', '.join(self.worse)}")
        if not findings:
            return f"{undecided} for {arm_title(self.arm)}"
        return f"{arm_title(self.arm)} is {' and '.join(findings)}"


def _conclusion(experiment: Experiment, arms: Sequence[ArmReport]) -> tuple[str | None, str]:
    """The winner, if there is one, and the summary."""
    base, *others = arms
    goal = experiment.goal
    findings = [
        _Findings(arm.name, arm.measures("better", goal), arm.measures("worse", goal))
        for arm in others
    ]
    is_running = experiment.stopped is None
    undecided = f"it is {UNDECIDED}" if is_running else f"there was {_NO_DIFFERENCE}"
    if not any(found.better or found.worse for found in findings):
        return None, f"{undecided.capitalize()}."

    against = f"Against {arm_title(base.name)}"
    sentences = [f"{against}, {found.in_words(undecided)}." for found in findings]
    winner = _winner(base.name, findings)
    if winner is not None:
        sentences.insert(0, f"{arm_title(winner).capitalize()} wins.")
    return winner, " ".join(sentences)


def _winner(base: str, findings: Sequence[_Findings]) -> str | None:
    """The base if it beats all the others, or else the only arm that beats the base.

    An arm beats another if it is better in some measure, and worse in none.
    """
    if all(found.worse and not found.better for found in findings):
        return base
    ahead = [found.arm for found in findings if found.better and not found.worse]
    return ahead[0] if len(ahead) == 1 else None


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
    if time.time() - experiment.started > DAYS_KEPT * DAY:
        warnings.append(f"Lists are kept for {DAYS_KEPT} days, so the earliest no longer count.")
    if len(types) > _MOST_TYPES:
        warnings.append(f"Of {len(types):,} types of event, the {_MOST_TYPES} commonest are shown.")
    for arm, one in zip(experiment.arms, counts, strict=True):
        cut = one.value.cut_off
        if abs(cut) > _NOTABLE_CUT * abs(one.value.total):
            warnings.append(
                f"A few users of {arm_title(arm.name)} have far more value than the rest. "
                f"{cut:,.2f} of it is in the total, and not in the comparison."
            )
    goal = experiment.goal
    if types and goal and goal.lower() not in map(str.lower, types):
        warnings.append(f"No event that counts has the goal's type, {goal}. {suggest(goal, types)}")
    return warnings
