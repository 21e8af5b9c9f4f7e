"""How well a version has predicted the events that were recorded since its training.

This is `nearkin evaluate --live`. It samples the recorded steps, where a step is one user's events
at one moment. The model and the baselines each predict a step from the events before it, and the
result is their metrics, overall and period by period.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from nearkin.activity.stream import EventStream
from nearkin.arrays import Floats
from nearkin.data.graph import Graph
from nearkin.data.updates import Updates
from nearkin.data.weighting import DAY
from nearkin.evaluation.cases import Case
from nearkin.evaluation.lists import MODEL, Lists, lists_and_baselines
from nearkin.evaluation.recorded import RecordedSteps
from nearkin.evaluation.top_k import top_k_figures
from nearkin.plugin.run import Progress, quiet
from nearkin.trained.model import TrainedModel

_MOST_CASES = 2000  # steps that are sampled
_MOST_PERIODS = 12
_FEWEST_CASES_A_PERIOD = 100
_FEWEST_USERS = 30  # with fewer, an interval cannot be trusted
_STANDARD_ERRORS = 1.96  # to each side, in a 95% interval
_LATELY = 7 * DAY  # the end of the training data from which the "clicked lately" baseline starts


@dataclass(frozen=True)
class Result:
    """The metrics of the model or of one baseline, with names such as `ndcg@10`."""

    method: str
    metrics: dict[str, float]
    intervals: dict[str, tuple[float, float]]  # 95%, from resampling the users
    lead: tuple[float, float] | None  # 95% interval of the model's lead over this baseline


@dataclass(frozen=True)
class Period:
    """The metrics of a run of consecutive steps. All periods have about equally many steps."""

    start: float  # seconds since 1970, of the first step
    end: float
    cases: int
    figures: dict[str, float]  # the headline figure of the model, and of each baseline


@dataclass(frozen=True)
class LiveQuality:
    headline: str  # the metric that the leads and the verdict use
    events: int = 0  # recorded since training
    cases: int = 0  # the steps that were predicted
    users: int = 0  # whose steps those were
    results: list[Result] = field(default_factory=list)  # the model's is first
    periods: list[Period] = field(default_factory=list)  # oldest first

    @property
    def verdict(self) -> str:
        if self.users < _FEWEST_USERS:
            return "There are too few events to tell whether the model beats the plain lists."
        leads = {result.method: result.lead for result in self.results if result.lead}
        better = [name for name, (_, high) in leads.items() if high < 0]
        if better:
            return f"The model loses to {_listed(better)}."
        worse = [name for name, (low, _) in leads.items() if low > 0]
        close = [name for name in leads if name not in worse]
        if not close:
            return f"The model beats {_listed(worse)}."
        doubt = f"too few events to tell it from {_listed(close)}"
        if worse:
            return f"The model beats {_listed(worse)}, and there are {doubt}."
        return f"The model has no clear lead: there are {doubt}."


def live_quality(
    model: TrainedModel,
    updates: Updates,
    ks: Sequence[int],
    seed: int = 0,
    progress: Progress = quiet,
) -> LiveQuality:
    """Compare the model with the baselines on a sample of the recorded steps.

    NDCG at the smallest of `ks` decides the verdict.
    """
    headline = f"ndcg@{min(ks)}"
    events = sum(len(block.table) for block in updates.events)
    if not events:
        return LiveQuality(headline)
    steps = RecordedSteps.sampled(model, updates, _MOST_CASES, seed)
    if not len(steps):
        return LiveQuality(headline, events)
    likes = steps.likes()
    times = []

    def cases() -> Iterator[Case]:
        for case in steps.cases(max(ks)):
            times.append(likes.times[case.position])
            yield case

    streams = _latest_pairs(model.graph), likes
    lists = lists_and_baselines(model, cases(), len(steps), max(ks), streams, progress)
    ours = lists[MODEL]
    if not len(ours.whose):
        return LiveQuality(headline, events)

    results = [_result(name, lists, model.graph, ks, seed) for name in lists]
    users = int(ours.whose.max()) + 1
    periods = _periods(lists, np.array(times), min(ks))
    return LiveQuality(headline, events, len(ours.whose), users, results, periods)


def _result(
    name: str, lists: Mapping[str, Lists], graph: Graph, ks: Sequence[int], seed: int
) -> Result:
    figures = top_k_figures(lists[name], graph.popularity, ks, seed)
    metrics = {figure: figures.metrics[figure] for figure in figures.intervals}
    if name == MODEL:
        return Result(name, metrics, figures.intervals, lead=None)
    lead, error = lists[MODEL].lead_over(lists[name], min(ks))
    margin = _STANDARD_ERRORS * error
    return Result(name, metrics, figures.intervals, (lead - margin, lead + margin))


def _periods(lists: Mapping[str, Lists], times: Floats, k: int) -> list[Period]:
    gains = {name: own.per_user(k)["ndcg"] for name, own in lists.items()}
    count = int(np.clip(len(times) // _FEWEST_CASES_A_PERIOD, 1, _MOST_PERIODS))
    periods = []
    for cases in np.array_split(np.argsort(times, kind="stable"), count):
        figures = {name: float(own[cases].mean()) for name, own in gains.items()}
        periods.append(Period(float(times[cases[0]]), float(times[cases[-1]]), len(cases), figures))
    return periods


def _latest_pairs(graph: Graph) -> EventStream:
    """The last events of the training data, as far as a version keeps them."""
    if graph.times is None:
        return EventStream.of_items(np.empty(0, np.int64), np.empty(0))
    are_recent = graph.times > graph.times.max() - _LATELY
    return EventStream.of_items(graph.matrix.indices[are_recent], graph.times[are_recent])


def _listed(names: Sequence[str]) -> str:
    *others, last = (f'"{name}"' for name in names)
    return f"{', '.join(others)} and {last}" if others else last
