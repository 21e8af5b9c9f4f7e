"""Fold-in by ridge regression, which gives a vector to a user or an item that came after training.

A user's vector is predicted from the vectors of their items, and an item's from those of its users.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nearkin.arrays import Floats
from nearkin.data.graph import Graph
from nearkin.ranks import ALONE, Ranks
from nearkin.scoring.embedding import Embedding
from nearkin.scoring.fold_in import FoldIn

_SAMPLED_ROWS = 10_000  # the most users, or items, that a regression is fitted on
_DAMPINGS = 0, 0.5, 1  # from the sum of the neighbours' vectors to their mean
_COLUMNS_TO_CHOOSE_BY = 128  # the damping is chosen on at most so many; a fit costs their square
_PENALTY = 1e-3  # as a share of the mean variance


@dataclass(frozen=True, eq=False)
class Ridge:
    """`(sum of the neighbours' vectors / their number ** damping) @ weights + offset`."""

    weights: Floats
    damping: float
    offset: Floats

    def __call__(self, sums: Floats, counts: Floats) -> Floats:
        """The predicted vectors, from each row's sum of neighbours' vectors and their number.

        Pass float64. In float32, a row's rounding would depend on the other rows of its batch.
        """
        pooled = sums / np.maximum(counts, 1.0)[:, None] ** self.damping
        return np.asarray(pooled @ self.weights + self.offset, np.float32)


def with_fold_in(embedding: Embedding, graph: Graph, rng: np.random.Generator) -> Embedding:
    """The embedding, with a fitted fold-in if it brought none."""
    if embedding.fold_in:
        return embedding
    ridge = fit_ridge(graph.matrix, embedding.keys, embedding.queries, rng)
    fold_in = FoldIn(embedding.keys @ ridge.weights, damping=ridge.damping, offset=ridge.offset)
    return replace(embedding, fold_in=(fold_in,))


def fit_ridge(
    links: sparse.csr_array,
    inputs: Floats,
    targets: Floats,
    rng: np.random.Generator,
    ranks: Ranks = ALONE,
) -> Ridge:
    """Learn to predict each row's target from the `inputs` of its neighbours.

    `links` is (rows, neighbours), such as (users, items). `inputs` has a vector for each neighbour,
    and `targets` has one for each row. In distributed training, each rank has its own neighbours.
    """
    sample = rng.permutation(len(targets))[:_SAMPLED_ROWS]
    rows = ranks.agreed(np.sort(sample))
    links = links[rows].astype(bool).astype(np.float32)  # every link weighs 1
    sums = ranks.sum(links @ inputs)
    counts = np.maximum(ranks.sum(links.sum(axis=1)), 1)[:, None]
    targets = targets[rows]

    # Choose the damping on some of the columns, and then fit them all.
    step = math.ceil(sums.shape[1] / _COLUMNS_TO_CHOOSE_BY)

    def explained_variance(damping: float) -> float:
        pooled = sums[:, ::step] / counts**damping
        return _solve(pooled, targets[:, ::step]).explained_variance

    damping = max(_DAMPINGS, key=explained_variance)
    solution = _solve(sums / counts**damping, targets)
    return Ridge(solution.weights, damping, solution.offset)


class _Solution(NamedTuple):
    weights: Floats
    offset: Floats
    explained_variance: float


def _solve(x: Floats, y: Floats) -> _Solution:
    """The ridge regression of `y` on `x`, with an offset that is not penalized."""
    x_mean = x.mean(axis=0)
    y_mean = y.mean(axis=0)
    x = x - x_mean
    gram = (x.T @ x).astype(np.float64)
    moments = x.T @ (y - y_mean)
    gram[np.diag_indices_from(gram)] += _PENALTY * gram.diagonal().mean() + 1e-30
    weights = np.linalg.solve(gram, moments).astype(np.float32)
    offset = y_mean - x_mean @ weights
    return _Solution(weights, offset, explained_variance=float((weights * moments).sum()))
