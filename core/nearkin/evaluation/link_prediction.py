"""Link prediction: whether scores put true edges above false ones.

`nearkin evaluate` uses it for a test table whose pairs are labelled 1 (an edge) or 0 (none).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.arrays import Floats, Mask, Rows
from nearkin.data.graph import Graph
from nearkin.data.interactions import Interactions
from nearkin.errors import InputError
from nearkin.evaluation.top_k import Figures, interval
from nearkin.pipeline.recommender import Recommender

_RESAMPLES = 100  # bootstrap samples


@dataclass(frozen=True, eq=False)
class LabelledPairs:
    """Every labelled pair, in a graph's rows, with -1 for a user or an item that it lacks."""

    user: Rows
    item: Rows
    is_edge: Mask

    @classmethod
    def of(cls, graph: Graph, edges: Interactions, non_edges: Interactions) -> Self:
        if not len(edges) or not len(non_edges):
            raise InputError("Link prediction needs both labels in the test table, 1 and 0.")
        user = [graph.users.rows(part.users)[part.user] for part in (edges, non_edges)]
        item = [graph.items.rows(part.items)[part.item] for part in (edges, non_edges)]
        is_edge = np.arange(len(edges) + len(non_edges)) < len(edges)
        return cls(np.concatenate(user), np.concatenate(item), is_edge)

    def degrees(self, graph: Graph) -> Floats:
        """The baseline: how many users each pair's item has."""
        return np.append(graph.popularity, 0)[self.item]

    def scores(self, recommender: Recommender) -> Floats:
        """Each pair's score. Unknown items come last.

        A model has no score for an unknown user, whom it serves by popularity. Such a pair takes
        the score that has the same place among the scored pairs as its item's popularity.
        """
        graph = recommender.trained.graph
        scores = np.full(len(self.user), -np.inf)
        scored = np.flatnonzero((self.user >= 0) & (self.item >= 0))
        if not len(scored):
            raise InputError("No test pair has a user and an item from training. Check their ids.")
        scored = scored[np.argsort(self.user[scored], kind="stable")]
        for pairs in np.split(scored, np.flatnonzero(np.diff(self.user[scored])) + 1):
            user = graph.users[self.user[pairs[0]]]
            items = self.item[pairs]
            scores[pairs] = recommender.score(user, [graph.items[row] for row in items]).scores
        cold = (self.user < 0) & (self.item >= 0)
        degrees = self.degrees(graph)
        known = np.sort(degrees[scored])
        places = np.searchsorted(known, degrees[cold]) + np.searchsorted(
            known, degrees[cold], "right"
        )
        scores[cold] = np.sort(scores[scored])[np.minimum(places // 2, len(scored) - 1)]
        return scores


def link_figures(scores: Floats, is_edge: Mask, seed: int) -> Figures:
    """AUC-ROC and AUC-PR (average precision), with intervals from resampling each class."""
    levels = np.unique(-scores, return_inverse=True)[1]  # 0 is the highest score
    edges = levels[is_edge]
    others = levels[~is_edge]
    size = levels.max() + 1

    def areas(sample: Callable[[Rows], Rows]) -> dict[str, float]:
        true, false = (np.bincount(sample(part), minlength=size) for part in (edges, others))
        false_below = len(others) - false.cumsum() + false / 2  # a tie counts half
        precision = true.cumsum() / np.maximum((true + false).cumsum(), 1)
        return {
            "auc_roc": float(true @ false_below / len(edges) / len(others)),
            "auc_pr": float(true @ precision / len(edges)),
        }

    rng = np.random.default_rng(seed)
    resampled = [areas(lambda part: rng.choice(part, len(part))) for _ in range(_RESAMPLES)]
    intervals = {name: interval([sample[name] for sample in resampled]) for name in resampled[0]}
    return Figures(areas(lambda part: part), intervals, {})
