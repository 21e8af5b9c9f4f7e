"""A model's lists, set against held-out pairs."""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats, Mask, Rows
from nearkin.data.graph import Graph
from nearkin.evaluation import metrics
from nearkin.plugin.run import Progress
from nearkin.plugin.validation import Validation
from nearkin.ranking.recommender import Recommender
from nearkin.ranking.request import Request
from nearkin.ranking.servable import Servable

_BATCH = 1024


@dataclass(frozen=True, eq=False)
class Lists:
    items: Rows  # (users, k); -1 where too few items qualify
    hits: Mask  # (users, k)
    relevant: Rows  # (users,): how many held-out items each has

    def per_user(self, k: int) -> dict[str, Floats]:
        return metrics.per_user(self.hits, self.relevant, k)


def model_lists(servable: Servable, test: Validation, k: int, progress: Progress) -> Lists:
    """What the recommender serves to each user of the test."""
    recommender, request = Recommender.of(servable), Request(k=k, include_seen=test.include_seen)
    items = np.full((len(test.users), k), -1)
    for start in range(0, len(test.users), _BATCH):
        progress("measuring", start, len(test.users))
        users = servable.graph.users.ids.take(test.users[start : start + _BATCH]).to_pylist()
        found = recommender.recommend_each(users, request).items
        items[start : start + _BATCH, : found.shape[1]] = found
    return _against(items, test)


def popular_lists(graph: Graph, test: Validation, k: int) -> Lists:
    """The most popular items that each user of the test may get."""
    order = np.argsort(-graph.popularity, kind="stable")
    items, matrix = np.full((len(test.users), k), -1), graph.matrix
    for place, user in enumerate(test.users):
        seen = matrix.indices[matrix.indptr[user] : matrix.indptr[user + 1]]
        best = order[: k + len(seen)]
        best = (best if test.include_seen else best[~np.isin(best, seen)])[:k]
        items[place, : len(best)] = best
    return _against(items, test)


def _against(items: Rows, test: Validation) -> Lists:
    held_out = test.held_out[test.users]
    users = np.repeat(np.arange(len(items)), items.shape[1])
    hits = (held_out[users, items.ravel()] > 0).reshape(items.shape) & (items >= 0)
    return Lists(items, hits, np.diff(held_out.indptr))
