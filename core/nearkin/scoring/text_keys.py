"""Predicts a new item's key (vector) from its text, by a ridge regression on trained items."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from nearkin.arrays import Floats
from nearkin.data.terms import unit
from nearkin.data.texts import Texts
from nearkin.scoring.match import Match

_PENALTY = 1.0  # the ridge regression's L2 penalty
_STEPS = 14  # of conjugate gradients
_MOST_ITEMS = 50_000  # it learns from the most popular, whose keys are the most reliable
_TINY = np.float32(1e-30)  # keeps a column that has converged from dividing by zero
_ROWS_AT_ONCE = 4096
_ROUNDING = 1.001  # a bound must hold however a sum is rounded


@dataclass(frozen=True, eq=False)
class TextKeys:
    """`text @ weights + offset`. The last column is the bias."""

    weights: Floats  # (the width of the texts, dim + 1)
    offset: Floats
    # An unsold item is in the items table and has no event. No such item's key is longer than this,
    # which bounds their scores, so a search can skip them. None in format 2.
    longest_unsold: float | None = None

    @classmethod
    def fit(cls, texts: Texts, match: Match, popularity: Floats) -> Self | None:
        """Fit only the keys' direction. The length and the bias are those of an average item.

        None if the items have no text.
        """
        by_popularity = np.argsort(-popularity, kind="stable")
        items = np.sort(by_popularity[:_MOST_ITEMS])
        text_vectors = texts.take(items)
        if not text_vectors.nnz:
            return None
        mean_length = np.linalg.norm(match.keys[:], axis=1).mean()
        targets = unit(match.keys[items]) * mean_length
        mean_target = targets.mean(axis=0)
        weights = _ridge(text_vectors, targets - mean_target)

        mean_bias = 0 if match.bias is None else match.bias.mean()
        unsold_texts = texts.stored.rows[len(popularity) :]
        return cls(
            weights=np.pad(weights, ((0, 0), (0, 1))),  # the text adds nothing to the bias
            offset=np.append(mean_target, np.float32(mean_bias)),
            longest_unsold=_longest_key(unsold_texts, weights, mean_target),
        )


def _longest_key(rows: sparse.csr_array, weights: Floats, offset: Floats) -> float:
    """An upper bound on the length of the keys that these texts get."""
    longest = 0.0
    for start in range(0, rows.shape[0], _ROWS_AT_ONCE):
        keys = rows[start : start + _ROWS_AT_ONCE] @ weights + offset
        longest = max(longest, float(np.vecdot(keys, keys).max()))
    return math.sqrt(longest) * _ROUNDING


def _ridge(x: sparse.csr_array, y: Floats) -> Floats:
    """Solve ridge regression by preconditioned conjugate gradients, for all columns of `y` at once.

    SciPy's solvers take one column at a time.
    """
    xt = x.T.tocsr()
    penalty = np.float32(_PENALTY)
    diagonal = x.power(2).sum(axis=0)[:, None] + penalty
    preconditioner = 1 / diagonal
    residual = xt @ y
    weights = np.zeros_like(residual)
    direction = np.zeros_like(residual)
    previous_error = np.float32(1)
    for _ in range(_STEPS):
        preconditioned = preconditioner * residual
        error = _column_products(residual, preconditioned) + _TINY
        direction = preconditioned + error / previous_error * direction
        gram_direction = xt @ (x @ direction) + penalty * direction
        step = error / (_column_products(direction, gram_direction) + _TINY)
        weights += step * direction
        residual -= step * gram_direction
        previous_error = error
    return np.asarray(weights)


def _column_products(first: Floats, second: Floats) -> Any:
    """The dot product of each column of `first` with the same column of `second`."""
    return np.einsum("ij,ij->j", first, second)
