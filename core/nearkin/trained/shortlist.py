"""Lets an inner-product index find candidates for a method that scores pairs with an MLP.

The MLP's scores for a sample of users are close to a matrix of low rank, whose right singular
vectors serve as item keys. A user's query is then the least-squares fit to their MLP scores on a
few landmark items, which works for folded-in users too.

A dot product beside the MLP needs no fit: the index holds its keys as they are, next to those that
are fitted to the rest of the score.
"""

from dataclasses import dataclass, replace

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.scoring.match import Match

_USERS = 512  # sampled, to give the matrix of scores
_RANK = 64  # the most singular vectors that are kept
_LANDMARKS = 512  # items, chosen at random, that the MLP scores for each query
_TINY = 1e-12  # keeps a scale and a divisor above 0


@dataclass(frozen=True, eq=False)
class Shortlist:
    landmarks: Rows
    projection: Floats  # (landmarks, rank)
    dot: float = 0.0  # the weight of the dot product whose keys come first in the index; 0 if none

    def queries(self, match: Match, queries: Floats) -> Floats:
        """Convert the `Match`'s queries into queries for the index."""
        if not self.dot:
            return match.against(queries, self.landmarks) @ self.projection
        fitted = _without_dot(match).against(queries, self.landmarks) @ self.projection
        return np.hstack([self.dot * queries, fitted])


def fit_shortlist(match: Match, rng: np.random.Generator) -> tuple[Shortlist, Floats]:
    """The shortlist, and the item vectors to index for it."""
    assert match.mlp is not None
    dot = match.mlp.dot
    rank = min(len(match.mlp.output), _RANK) if dot else _RANK
    users = rng.permutation(len(match.queries))[:_USERS]
    scores = _without_dot(match).against(match.queries[users])
    keys = _right_singular(scores, rank)
    landmarks = np.sort(rng.permutation(len(keys))[:_LANDMARKS])
    projection = np.linalg.pinv(keys[landmarks]).T
    if not dot:
        return Shortlist(landmarks, projection), keys
    # An approximate index spends its precision on the largest columns. So each fitted column is
    # scaled to meet queries of the size that the dot product's columns meet.
    usual_size = abs(dot) * _root_mean_square(match.queries[users]).mean()
    scales = np.maximum(_root_mean_square(scores @ keys), _TINY) / max(usual_size, _TINY)
    return Shortlist(landmarks, projection / scales, dot), np.hstack([match.keys[:], keys * scales])


def _without_dot(match: Match) -> Match:
    assert match.mlp is not None
    return replace(match, mlp=replace(match.mlp, dot=0.0))


def _right_singular(scores: Floats, rank: int) -> Floats:
    """The leading right singular vectors: (items, at most rank).

    The rows are few, so their Gram matrix finds the leading directions faster than a whole SVD.
    """
    scores = scores.astype(np.float64)
    left = np.linalg.eigh(scores @ scores.T)[1][:, -rank:]
    right = np.linalg.svd(left.T @ scores, full_matrices=False)[2]
    return np.ascontiguousarray(right.T, np.float32)


def _root_mean_square(rows: Floats) -> Floats:
    """The root mean square of each column."""
    return np.asarray(np.sqrt(np.square(rows).mean(axis=0)))
