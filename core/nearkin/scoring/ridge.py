"""Fold-in for methods that have no exact one: a ridge map from a node's neighbours to itself."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from nearkin.arrays import Floats
from nearkin.data.graph import Graph
from nearkin.ranks import ALONE, Ranks
from nearkin.scoring.embedding import Embedding
from nearkin.scoring.fold_in import FoldIn

_SAMPLE = 10_000
_COLUMNS_TO_CHOOSE_BY = 128  # at most; a fit costs their square
_PENALTY = 1e-3  # as a share of the mean variance


@dataclass(frozen=True, eq=False)
class Ridge:
    """`sum of the neighbours' vectors / their number ** damping @ weights + offset`."""

    weights: Floats
    damping: float
    offset: Floats

    def __call__(self, sums: Floats, counts: Floats) -> Floats:
        """In float64, so that a row's result does not depend on the others."""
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
    """Fit a map from the pooled `inputs` of the columns that a row links to, to its target.

    In distributed training, each rank has its own columns.
    """
    rows = ranks.agreed(np.sort(rng.permutation(len(targets))[:_SAMPLE]))
    links = links[rows].astype(bool).astype(np.float32)
    sums = ranks.sum(links @ inputs)
    counts = np.maximum(ranks.sum(links.sum(axis=1)), 1)[:, None]
    targets = targets[rows]
    some = slice(None, None, -(-sums.shape[1] // _COLUMNS_TO_CHOOSE_BY))

    def explained(damping: float) -> float:
        return _solve(sums[:, some] / counts**damping, targets[:, some], damping)[0]

    damping = max((0, 0.5, 1), key=explained)
    return _solve(sums / counts**damping, targets, damping)[1]


def _solve(x: Floats, y: Floats, damping: float) -> tuple[float, Ridge]:
    """The variance that the fit explains, and the fit."""
    x_mean = x.mean(axis=0)
    y_mean = y.mean(axis=0)
    x = x - x_mean
    gram = (x.T @ x).astype(np.float64)
    moments = x.T @ (y - y_mean)
    gram[np.diag_indices_from(gram)] += _PENALTY * gram.diagonal().mean() + 1e-30
    weights = np.linalg.solve(gram, moments).astype(np.float32)
    return float((weights * moments).sum()), Ridge(weights, damping, y_mean - x_mean @ weights)
