"""How good a model is, on users that nothing was tuned on, and whether its refit is as good."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from nearkin.arrays import Floats, Rows
from nearkin.data.histories import Histories
from nearkin.data.vocabulary import Vocabulary
from nearkin.evaluation import metrics
from nearkin.evaluation.lists import Lists, Test, hits_among, model_lists, popular_lists, served_to
from nearkin.manifest import Baseline, Quality, Refit
from nearkin.plugin.run import Progress
from nearkin.plugin.validation import Validation
from nearkin.ranking.current import Askers
from nearkin.ranking.recommender import Recommender
from nearkin.ranking.servable import Servable
from nearkin.scoring.people import People
from nearkin.training.holdout import Holdout

_MOST_CASES, _MOST_EVENTS = 4000, 1e6
_PROBED = 400  # users


def quality_of(servable: Servable, holdout: Holdout, progress: Progress) -> Quality:
    test: Test = holdout.measuring
    ranks, replay = holdout.measuring.ranks, holdout.measuring.replay
    if replay is not None and ranks.min(len(replay)):
        test = replay.first(_MOST_CASES, _MOST_EVENTS)
    ours = model_lists(servable, test, 20, progress).on_all(ranks)
    popular = popular_lists(test, 20).on_all(ranks)
    own = popular_lists(test, 20, own_first=True).on_all(ranks) if test.include_seen else None
    return Quality(
        holdout.split,
        int(ours.whose.max()) + 1,
        _headline(ours),
        _headline(popular),
        *ours.lead_over(popular),
        replayed=test is not holdout.measuring,
        most_bought=Baseline(_headline(own), *ours.lead_over(own)) if own else None,
    )


@dataclass(frozen=True, eq=False)
class Probe:
    """Some users as they were before the split, and what the validated fit offered them.

    The refit has seen their held-out items, so asked the same, it should name no fewer.
    """

    users: Vocabulary
    items: Vocabulary
    histories: Histories
    answers: sparse.csr_array
    include_seen: bool
    lists: Rows

    @classmethod
    def of(cls, validated: Servable, test: Validation) -> Self:
        rows, graph = np.sort(test.users[:_PROBED]), test.graph
        users, histories = Vocabulary(graph.users.ids.take(rows)), validated.histories.take(rows)
        asked = cls(users, graph.items, histories, test.held_out[rows], test.include_seen, rows)
        return replace(asked, lists=asked._lists_of(validated))

    def compared_with(self, refitted: Servable) -> Refit:
        lists = self._lists_of(refitted)
        before, after = self._ndcg(self.lists), self._ndcg(lists)
        kept = (lists[:, :10, None] == self.lists[:, None, :10]).any(axis=2)
        error = (before - after).std(ddof=1) / np.sqrt(len(lists))
        return Refit(
            float(before.mean()), float(after.mean()), float(error), float(1 - kept.mean())
        )

    def _lists_of(self, servable: Servable) -> Rows:
        graph = servable.graph
        seen = replace(self.histories, items=graph.items.rows(self.items)[self.histories.items])
        askers = Askers(People.continued(graph.users.rows(self.users), seen, None), seen)
        recommender = Recommender.of(servable)
        rows = np.append(self.items.rows(recommender.items.all_ids()), -1)
        return rows[served_to(recommender, askers, self.include_seen, 20)[:, : len(self.items)]]

    def _ndcg(self, lists: Rows) -> Floats:
        hits, relevant = hits_among(lists, self.answers), np.diff(self.answers.indptr)
        return metrics.per_user(hits, relevant, hits.shape[1])["ndcg"]


def _headline(lists: Lists) -> dict[str, float]:
    at_10, at_20 = (metrics.means(lists.per_user(k)) for k in (10, 20))
    return {"ndcg@20": at_20["ndcg"], "recall@20": at_20["recall"], "f1@10": at_10["f1"]}
