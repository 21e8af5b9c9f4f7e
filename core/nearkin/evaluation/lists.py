"""Makes the model's and the baselines' lists for a test's cases, and marks their hits.

A case is one request, with the held-out items that its list should hold. All recommenders answer
the same cases, so their metrics can be compared list by list.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from nearkin.activity.stream import EventStream
from nearkin.arrays import Floats, Mask, Rows
from nearkin.evaluation import baselines, metrics
from nearkin.evaluation.cases import Case, Test, cases_of, headed, size_of
from nearkin.evaluation.replay import Replay
from nearkin.plugin.run import Progress, quiet
from nearkin.query.request import Request
from nearkin.ranks import ALONE, Ranks
from nearkin.trained.model import TrainedModel

MODEL = "model"
_Lister: TypeAlias = Callable[[Case, int], Rows]  # gives the top k items for a case
_CASES_PER_PROGRESS_REPORT = 256


@dataclass(frozen=True, eq=False)
class Lists:
    """The top-k lists of one recommender: one for each user of a test, or for each of its steps."""

    items: Rows  # (lists, k); -1 where too few items qualify
    hits: Mask  # (lists, k)
    relevant: Rows  # (lists,): how many held-out items each has
    whose: Rows  # (lists,): its user, numbered from 0
    activity: Rows  # (lists,): how many items the user had by then

    def per_user(self, k: int) -> dict[str, Floats]:
        return metrics.per_user(self.hits, self.relevant, k)

    def on_all(self, ranks: Ranks) -> "Lists":
        """Gather the lists of all training processes, keeping their users distinct."""
        named = ranks.joined(self.whose * ranks.size + ranks.rank)
        whose = np.unique(named, return_inverse=True)[1]
        items, hits, relevant = map(ranks.joined, (self.items, self.hits, self.relevant))
        return Lists(items, hits, relevant, whose, ranks.joined(self.activity))

    def lead_over(self, other: "Lists", k: int = 20) -> tuple[float, float]:
        """The mean difference in NDCG@k from other lists, and its standard error.

        The error is clustered by user, since one user's lists are not independent.
        """
        leads = self.per_user(k)["ndcg"] - other.per_user(k)["ndcg"]
        residuals_by_user = np.bincount(self.whose, leads - leads.mean())
        variance = (
            (residuals_by_user**2).sum()
            * len(residuals_by_user)
            / max(len(residuals_by_user) - 1, 1)
        )
        return float(leads.mean()), float(np.sqrt(variance) / len(leads))


def served(case: Case, k: int) -> Rows:
    """What a server would answer."""
    return case.prepared.page(0, k).items


def model_lists(model: TrainedModel, test: Test, k: int, only: Mask | None = None) -> Lists:
    """The model's lists, without baselines. `only` narrows the eligible items."""
    cases = cases_of(model, test, Request(k=k), only)
    return _lists(cases, size_of(test), k, {MODEL: served}, quiet)[MODEL]


def compared_lists(
    model: TrainedModel,
    test: Test,
    k: int,
    earlier: EventStream | None,
    progress: Progress = quiet,
    ranks: Ranks = ALONE,
) -> dict[str, Lists]:
    """The lists of the model and of each baseline. `earlier` has the last training events."""
    streams = None
    if isinstance(test, Replay) and test.stream is not None and earlier is not None:
        streams = earlier, test.stream
    cases = cases_of(model, test, Request(k=k))
    return lists_and_baselines(model, cases, size_of(test), k, streams, progress, ranks)


def lists_and_baselines(
    model: TrainedModel,
    cases: Iterable[Case],
    most: int,
    k: int,
    streams: tuple[EventStream, EventStream] | None,
    progress: Progress = quiet,
    ranks: Ranks = ALONE,
) -> dict[str, Lists]:
    """The lists of the model and of each baseline, by name, for at most `most` cases.

    `streams` are the events before the cases and those among them. With them, the baseline of
    recent clicks is tried at several half-lives, and the best is kept.
    """
    popularity = baselines.Popularity(model.graph)
    listers: dict[str, _Lister] = {MODEL: served, baselines.POPULARITY: popularity.best}
    if model.include_seen or model.weighting.offers_seen:
        listers[baselines.MOST_BOUGHT] = popularity.after_own
    lately = {}
    if streams is not None:
        for half_life in baselines.HALF_LIVES:
            lately[str(half_life)] = baselines.ClickedLately(*streams, half_life).best
    lists = _lists(cases, most, k, listers | lately, progress)
    lists = {name: own.on_all(ranks) for name, own in lists.items()}
    if lately:
        tried = [lists.pop(name) for name in lately]
        lists[baselines.CLICKED_LATELY] = max(tried, key=lambda one: one.per_user(k)["ndcg"].sum())
    return lists


def _lists(
    cases: Iterable[Case], most: int, k: int, listers: Mapping[str, _Lister], progress: Progress
) -> dict[str, Lists]:
    """Ask each lister for its top `k` in each case. `most` bounds the number of cases."""
    items = np.full((len(listers), most, k), -1)
    hits = np.zeros(items.shape, bool)
    facts = []
    for number, case in enumerate(headed(cases)):
        if not number % _CASES_PER_PROGRESS_REPORT:
            progress("measuring", number, most)
        for row, lister in enumerate(listers.values()):
            listed = lister(case, k)
            items[row, number, : len(listed)] = listed
        hits[:, number] = (items[:, number, :, None] == case.answers).any(axis=2)
        history_size = len(set(case.prepared.query.user.events.items.tolist()))
        facts.append((len(case.answers), case.person, history_size))
    relevant, people, activity = np.array(facts, np.int64).reshape(-1, 3).T
    whose = np.unique(people, return_inverse=True)[1]
    return {
        name: Lists(items[row, : len(facts)], hits[row, : len(facts)], relevant, whose, activity)
        for row, name in enumerate(listers)
    }
