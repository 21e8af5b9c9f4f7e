"""Predicts a new item's key (vector) from its text, by a ridge regression on trained items."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from nearkin.arrays import Floats
from nearkin.data.terms import unit
from nearkin.data.texts import Texts
from nearkin.scoring.match import Match

_PENALTY = 1.0
_STEPS = 14
_MOST_ITEMS = 50_000
_ROWS_AT_ONCE = 4096
_ROUNDING = 1.001  # a bound must hold however a sum is rounded


@dataclass(frozen=True, eq=False)
class TextKeys:
    """`text @ weights + offset`. The last column is the bias."""

    weights: Floats  # (the width of the texts, dim + 1)
    offset: Floats
    longest_unsold: float | None = None  # no unsold item's key is longer; None in format 2

    @classmethod
    def fit(cls, texts: Texts, match: Match, popularity: Floats) -> Self | None:
        """Fit only the keys' direction. The length and the bias are those of an average item.

        None if the items have no text.
        """
        items = np.sort(np.argsort(-popularity, kind="stable")[:_MOST_ITEMS])
        rows = texts.take(items)
        if not rows.nnz:
            return None
        keys = match.keys[items]
        length = np.linalg.norm(match.keys[:], axis=1).mean()
        targets = unit(keys) * length
        mean = targets.mean(axis=0)
        bias = 0 if match.bias is None else match.bias.mean()
        weights = _ridge(rows, targets - mean)
        offset = np.append(mean, np.float32(bias))
        unsold = texts.stored.rows[len(popularity) :]
        return cls(np.pad(weights, ((0, 0), (0, 1))), offset, _longest_key(unsold, weights, mean))


def _longest_key(rows: sparse.csr_array, weights: Floats, offset: Floats) -> float:
    longest = 0.0
    for start in range(0, rows.shape[0], _ROWS_AT_ONCE):
        keys = rows[start : start + _ROWS_AT_ONCE] @ weights + offset
        longest = max(longest, float(np.vecdot(keys, keys).max()))
    return math.sqrt(longest) * _ROUNDING


def _ridge(x: sparse.csr_array, y: Floats) -> Floats:
    """Solve ridge regression by conjugate gradients, for all columns of `y` at once.

    SciPy's solvers take one column at a time.
    """
    xt = x.T.tocsr()
    scales = 1 / (x.power(2).sum(axis=0)[:, None] + np.float32(_PENALTY))
    residual = xt @ y
    weights = np.zeros_like(residual)
    direction = np.zeros_like(residual)
    last = np.float32(1)
    for _ in range(_STEPS):
        scaled = scales * residual
        size = np.einsum("ij,ij->j", residual, scaled) + np.float32(1e-30)
        direction = scaled + size / last * direction
        image = xt @ (x @ direction) + np.float32(_PENALTY) * direction
        step = size / (np.einsum("ij,ij->j", direction, image) + np.float32(1e-30))
        last = size
        weights += step * direction
        residual -= step * image
    return np.asarray(weights)
