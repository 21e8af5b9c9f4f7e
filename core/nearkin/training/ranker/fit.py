"""Fits the ranker, the network that orders a list's candidates, and keeps the features that help.

It learns from held-out steps, each one user's events at one moment, which neither the embedding nor
the features were fitted to. A case is a request just before a step, and a "hit" is a candidate that
the step holds. Some cases, the "checks", are set aside to tell whether the ranker helps and which
features it needs.

A "new" item has no training events, and a "cold" one has had no users since either. `ranks` are the
processes of a distributed training.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Mask
from nearkin.evaluation.cases import cases_of
from nearkin.evaluation.replay import Replay
from nearkin.features.feature_set import FeatureSet
from nearkin.features.item_item_tables import ItemItemTables
from nearkin.features.row_names import row_names
from nearkin.machine import release_freed_memory
from nearkin.plugin.run import Run
from nearkin.query.request import Request
from nearkin.ranking.network import Network
from nearkin.ranking.ranker import Ranker
from nearkin.ranks import Ranks
from nearkin.trained.model import TrainedModel
from nearkin.trained.plan import RankerPlan
from nearkin.training.holdout import RankerSteps
from nearkin.training.ranker.checks import Checks
from nearkin.training.ranker.descent import Examples, Learner, Scaling
from nearkin.training.ranker.examples import (
    ExampleCollector,
    LabelledList,
    labelled,
    labelled_lists,
)
from nearkin.training.ranker.signals import METHOD_SCORE, TABLES, USER_FACTS
from nearkin.training.ranker.thinning import LinkCheck, thinned

_MOST_CASES = 50_000  # that are replayed, the checks included
_FEWEST_CASES = 3000  # cases that are used however large the catalog is
_MOST_CELLS = 2.5e9  # cases times items
_MOST_EVENTS = 5e6  # in the histories of all cases
_COST_OF_A_NEW_ITEM = 6  # the cost of scoring a new item, where a trained one costs 1
_MOST_CHECKED = 2000  # cases set aside as checks
_MOST_COLD_CASES = 12_000  # extra cases for the ranker of cold items
_MOST_DISCOVERY_CASES = 3000  # extra cases in which a user's own items are not eligible
_FEWEST_NEW_HITS = 30  # lists with a hit on a new item, needed to learn to rank new items
# With fewer hits on new items that have users, the network's opinion of them is a matter of luck,
# and the method's score judges them instead.
_FEWEST_HITS_WITH_USERS = 200
_NEGLIGIBLE = 0.002  # a feature with at most this share of all topics' importance is dropped
_CASES_A_REPORT = 500  # between two reports of progress


class Schedule(NamedTuple):
    passes: int
    rate: float  # the peak learning rate


_MAIN_FIT = Schedule(6, 4e-3)
_LAST_FIT = Schedule(2, 1.5e-3)  # with the checks, and without the features that were dropped
_COLD_FIT = Schedule(12, 1e-2)


def fit_ranker(
    model: TrainedModel,
    features: FeatureSet,
    topics: Mapping[str, str],
    steps: RankerSteps,
    run: Run,
) -> RankerPlan | None:
    """Fit a ranker. None if it does not beat the method alone on the validation cases.

    `topics` gives each feature's group, under which its importance is reported.
    """
    ranks = run.ranks
    model = replace(model, ranker=Ranker(features, Network((), ())))
    checked_steps, studied_steps = _divided(steps.later, model, ranks)
    checks = Checks.of(model, checked_steps, ranks)
    if not ranks.min(len(checks.useful)):
        return None

    scaling = checks.scaling(ranks)
    lists = _lists_to_study(model, features, checks, studied_steps, run)
    collected = _Collected.of(chain(checks.useful, lists), scaling, features, run)
    unchecked = collected.examples.take(slice(len(checks.useful), None))
    if not ranks.min(len(unchecked.targets)):
        return None

    release_freed_memory()  # of the replay
    run.progress("training the ranker")
    learner = Learner.of(scaling, run.rng)
    learner.descend(unchecked, *_MAIN_FIT, run.rng, ranks)
    gains = ranks.joined(checks.gains(learner.network()))
    meets_new_items = ranks.total(collected.new_hits) >= _FEWEST_NEW_HITS
    # The gain must exceed one standard error, unless the ranker also learns to place new items.
    least_gain = 0 if meets_new_items else gains.std() / np.sqrt(len(gains))
    if gains.mean() <= least_gain:
        return None

    names = row_names(features, checks.useful[0].features.blocks)
    importance = _Importance(learner, checks.examples(scaling), names, topics, ranks)
    dropped = importance.negligible(_optional(features, meets_new_items))
    learner.shown &= importance.without(*dropped)
    learner.descend(collected.examples, *_LAST_FIT, run.rng, ranks)
    cold_start = None
    if meets_new_items:
        cold_start = _fit_cold_start(model, steps.cold, collected.cold, scaling, learner.shown, run)

    tables = features.features.get(TABLES)
    figures = {f"ranker.{topic}": share for topic, share in importance.shares.items()}
    figures |= {f"recall.{name}": recall for name, recall in checks.recalls.items()}
    return RankerPlan(
        features=tuple(name for name in features.features if name not in dropped),
        tables=tables.names if isinstance(tables, ItemItemTables) else (),
        network=learner.network(learner.shown),
        cold_start=cold_start,
        follows_new_items=collected.follows_new_items,
        figures=figures | {"ranker_gain": float(gains.mean())},
    )


def _divided(steps: Replay, model: TrainedModel, ranks: Ranks) -> tuple[Replay, Replay]:
    """The steps to check the ranker on, and those to learn from."""
    checked = steps.first(min(ranks.total(len(steps)) // 4, _MOST_CHECKED), _MOST_EVENTS / 10)
    affordable = steps.first(_affordable_cases(model), _MOST_EVENTS)
    return checked, affordable.take(slice(len(checked), None))


def _affordable_cases(model: TrainedModel) -> int:
    cost = len(model.graph.items) + _COST_OF_A_NEW_ITEM * len(model.graph.unsold)
    return int(np.clip(_MOST_CELLS / cost, _FEWEST_CASES, _MOST_CASES))


def _lists_to_study(
    model: TrainedModel, features: FeatureSet, checks: Checks, steps: Replay, run: Run
) -> Iterator[LabelledList]:
    """Replay the steps, and yield the labelled candidates of each case that has a hit."""
    tables = features.features.get(TABLES)
    is_linked = None
    if isinstance(tables, ItemItemTables):
        is_linked = LinkCheck(tables.votes, model.histories)
    kept, weights = thinned(steps, checks.steps, checks.hit_steps, is_linked, run.rng)
    for done, (case, one) in enumerate(labelled(cases_of(model, kept, Request()))):
        if not done % _CASES_A_REPORT:
            run.progress("replaying the held-out steps", done, len(kept))
        if one is not None:
            yield one._replace(weight=float(weights[case.step]))
    yield from _discovery_lists(model, steps, run.ranks)


def _discovery_lists(model: TrainedModel, steps: Replay, ranks: Ranks) -> Iterator[LabelledList]:
    """A model that offers repeats also learns from lists without them."""
    if model.include_seen:
        unseen = steps.without_repeats(model.weighting.goal_code)
        unseen = unseen.take(slice(ranks.part(_MOST_DISCOVERY_CASES)))
        yield from labelled_lists(cases_of(model, unseen, Request(include_seen=False)))


@dataclass(frozen=True, eq=False)
class _Collected:
    """The training examples, and what they show about new items."""

    examples: Examples
    cold: ExampleCollector  # the same lists, restricted to the new items without users
    new_hits: int  # lists in which a new item is a hit
    follows_new_items: bool  # whether new items with users were hits often enough to learn from

    @classmethod
    def of(
        cls, lists: Iterator[LabelledList], scaling: Scaling, features: FeatureSet, run: Run
    ) -> "_Collected":
        every = ExampleCollector(scaling, run.rng)
        cold = ExampleCollector(scaling, run.rng)
        new_hits = 0
        used_hits = 0
        for one in lists:
            every.add(one)
            are_cold = one.are_new & ~one.have_users
            new_hits += bool(one.hits[one.are_new].any())
            used_hits += bool(one.hits[one.have_users].any())
            if one.hits[are_cold].any():
                cold.add(one.among(are_cold))
        follows = features.is_live and run.ranks.total(used_hits) >= _FEWEST_HITS_WITH_USERS
        return cls(every.examples(), cold, new_hits, follows)


def _fit_cold_start(
    model: TrainedModel,
    steps: Replay | None,
    collector: ExampleCollector,
    scaling: Scaling,
    shown: Mask,
    run: Run,
) -> Network | None:
    """Fit a linear ranker for ordering the items without users. None if there are too few lists.

    Too few held-out steps have such an item, so the withheld items' earlier events are added.
    """
    if steps is not None:
        steps = steps.first(min(_MOST_COLD_CASES, _affordable_cases(model)), _MOST_EVENTS / 4)
        size = len(model.graph.items)
        are_new = np.arange(size + len(model.graph.unsold)) >= size
        for one in labelled_lists(cases_of(model, steps, Request(), only=are_new)):
            collector.add(one.among(one.are_new))
    if run.ranks.total(len(collector)) < _FEWEST_NEW_HITS or not run.ranks.min(len(collector)):
        return None
    learner = Learner.of(scaling, run.rng, linear=True)
    learner.shown &= shown
    learner.descend(collector.examples(), *_COLD_FIT, run.rng, run.ranks)
    return learner.network(shown)


def _optional(features: FeatureSet, meets_new_items: bool) -> Iterator[str]:
    """The features that are dropped if they do not help."""
    for name, feature in features.features.items():
        is_needed = name in (METHOD_SCORE, TABLES, USER_FACTS) or feature.is_live
        if not is_needed and not (meets_new_items and feature.knows_new_items):
            yield name


class _Importance:
    """Feature importance by ablation: the rise in validation loss when features are hidden."""

    def __init__(
        self,
        learner: Learner,
        checks: Examples,
        names: NDArray[np.str_],
        topics: Mapping[str, str],
        ranks: Ranks,
    ) -> None:
        """`names` has the signal of each of the network's inputs, and `topics` each signal's."""
        self._learner = learner
        self._checks = checks
        self._names = names
        self._ranks = ranks
        self._usual = learner.losses(checks, self.without())
        by_topic = {
            topic: self._of(*(name for name in topics if topics[name] == topic))
            for topic in sorted(set(topics.values()))
        }
        self._total = sum(by_topic.values()) or 1
        self.shares = {topic: rise / self._total for topic, rise in by_topic.items()}

    def negligible(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if self._of(name) <= _NEGLIGIBLE * self._total]

    def without(self, *hidden: str) -> Mask:
        return ~np.isin(self._names, hidden)

    def _of(self, *hidden: str) -> float:
        losses = self._learner.losses(self._checks, self.without(*hidden))
        return max(float(self._ranks.joined(losses - self._usual).mean()), 0)
