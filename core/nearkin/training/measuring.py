"""Measures a model on users that nothing was tuned on, and checks that its refit is as good.

`quality_of` gives the metrics that a training reports. The "refit" is the final fit to all the
data, which leaves nothing held out to measure it on, so `Probe` compares it with the measured model
instead. A "case" is one request with its held-out answers.

A "rank" is one process of a distributed training, which holds a share of the users.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from nearkin.arrays import Floats, Rows
from nearkin.data.histories import Histories
from nearkin.data.vocabulary import Vocabulary
from nearkin.evaluation import baselines, metrics
from nearkin.evaluation.cases import Test
from nearkin.evaluation.lists import MODEL, Lists, compared_lists
from nearkin.evaluation.replay import Replay
from nearkin.manifest import PROTOCOL, Baseline, Quality, Refit
from nearkin.pipeline.batches import pages_of
from nearkin.pipeline.preparing import Prepared, prepare
from nearkin.pipeline.recommender import Recommender
from nearkin.plugin.run import Progress
from nearkin.plugin.validation import Validation
from nearkin.query.request import Request
from nearkin.trained.model import TrainedModel
from nearkin.training.holdout import Holdout

_MOST_CASES = 4000  # that are measured
_FEWEST_CASES = 2000  # that are measured, however long the vectors are
_MOST_PRODUCTS = 1e11  # cases times the numbers in all the keys, where each case reads them all
_MOST_EVENTS = 1e6  # in the cases' histories, in total
_PROBED_USERS = 400  # on whom the refit is checked
_K = 20  # the length of a list


def quality_of(model: TrainedModel, holdout: Holdout, progress: Progress) -> Quality:
    """The model's metrics and its baselines', from the same pipeline that serves requests."""
    ranks = holdout.measuring.ranks
    steps = holdout.measured_steps
    cases = _affordable_cases(model)
    test: Test = holdout.measuring
    if steps is not None and ranks.min(len(steps)):
        test = steps.first(cases, _MOST_EVENTS)
    elif cases < _MOST_CASES:
        test = replace(holdout.measuring, users=holdout.measuring.first(cases))
    lists = compared_lists(model, test, _K, holdout.data.latest, progress, ranks)
    ours = lists[MODEL]
    popular = lists[baselines.POPULARITY]

    def baseline(name: str) -> Baseline | None:
        theirs = lists.get(name)
        return None if theirs is None else Baseline(_headline(theirs), *ours.lead_over(theirs))

    return Quality(
        holdout.split,
        int(ours.whose.max()) + 1,
        _headline(ours),
        _headline(popular),
        *ours.lead_over(popular),
        replayed=isinstance(test, Replay),
        most_bought=baseline(baselines.MOST_BOUGHT),
        clicked_lately=baseline(baselines.CLICKED_LATELY),
        protocol=PROTOCOL,
    )


def _affordable_cases(model: TrainedModel) -> int:
    if not model.index.exact:
        return _MOST_CASES
    items, dim = model.score.match.keys.shape
    return int(np.clip(_MOST_PRODUCTS / (items * dim), _FEWEST_CASES, _MOST_CASES))


@dataclass(frozen=True, eq=False)
class Probe:
    """Checks the refit on all the data against the validated fit, on a sample of users.

    It holds the users as they were before the split, and the validated fit's lists for them. The
    refit has seen their held-out items, so its lists should have no fewer hits. Only the items of
    that time take part, and no live counters, since the refit's are from a later moment.
    """

    users: Vocabulary
    items: Vocabulary
    histories: Histories
    answers: sparse.csr_array
    lists: Rows

    @classmethod
    def of(cls, validated: TrainedModel, test: Validation) -> Self:
        rows = np.sort(test.users[:_PROBED_USERS])
        users = Vocabulary(test.graph.users.ids.take(rows))
        histories = validated.histories.take(rows)
        asked = cls(users, test.graph.items, histories, test.held_out[rows], rows)
        return replace(asked, lists=asked._lists_of(validated))

    def compared_with(self, refitted: TrainedModel) -> Refit:
        lists = self._lists_of(refitted)
        before = self._ndcg(self.lists)
        after = self._ndcg(lists)
        kept = (lists[:, :10, None] == self.lists[:, None, :10]).any(axis=2)
        error = (before - after).std(ddof=1) / np.sqrt(len(lists))
        moved = 1 - kept.mean()
        return Refit(float(before.mean()), float(after.mean()), float(error), float(moved))

    def _lists_of(self, model: TrainedModel) -> Rows:
        """(users, k) rows of `items`, or -1."""
        if model.ranker is not None and model.ranker.features.is_live:
            model = replace(model, ranker=None)
        shelves = Recommender.of(model).shelves
        own_rows = self.items.rows(shelves.state.items.all_ids())
        model_rows = model.graph.items.rows(self.items)
        histories = replace(self.histories, items=model_rows[self.histories.items])

        def prepared(place: int, row: int) -> Prepared:
            events = histories.of_one(place)
            user = replace(shelves.state.users.as_trained(row), events=events, trained=events)
            one = prepare(shelves, Request(k=_K), user)
            return one._replace(query=one.query.within(own_rows >= 0))

        rows = model.graph.users.rows(self.users).tolist()
        each = (prepared(place, row) for place, row in enumerate(rows))
        lists = np.full((len(rows), _K), -1)
        for place, (_, page) in enumerate(pages_of(model, each)):
            lists[place, : len(page)] = own_rows[page.items]
        return lists

    def _ndcg(self, lists: Rows) -> Floats:
        users = np.arange(len(lists))[:, None]
        hits = (self.answers[users, np.maximum(lists, 0)].toarray() > 0) & (lists >= 0)
        return metrics.per_user(hits, np.diff(self.answers.indptr), _K)["ndcg"]


def _headline(lists: Lists) -> dict[str, float]:
    at_10 = metrics.means(lists.per_user(10))
    at_20 = metrics.means(lists.per_user(20))
    return {"ndcg@20": at_20["ndcg"], "recall@20": at_20["recall"], "f1@10": at_10["f1"]}
