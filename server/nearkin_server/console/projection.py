"""Lays the most popular items out on a plane, by exact t-SNE (van der Maaten and Hinton, 2008).

It is written out here because the serving process does not load scikit-learn.
"""

from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.ranking.variety import unit

MOST_ITEMS = 800  # time and memory grow with the square of this
_PERPLEXITY = 12
_STEPS, _EXAGGERATED_STEPS, _EXAGGERATION = 300, 60, 6


class Projection(NamedTuple):
    rows: Rows  # the most popular first
    places: Floats  # (rows, 2), from 0 to 1


def project(keys: Floats, popularity: Floats) -> Projection:
    """It draws no random number, so every worker makes the same map."""
    rows = np.argsort(-popularity, kind="stable")[:MOST_ITEMS]
    directions = unit(keys[rows])
    if len(rows) < 4 or keys.shape[1] < 2 or not np.ptp(directions, axis=0).any():
        return Projection(rows[:0], np.empty((0, 2), np.float32))
    places = _descend(affinities(directions, _PERPLEXITY), _principal_plane(directions))
    places -= places.min(axis=0)
    return Projection(rows, places / np.maximum(places.max(axis=0), 1e-9))


def affinities(directions: Floats, perplexity: float) -> Floats:
    """(n, n). Each row is a Gaussian over the others, as wide as gives it this perplexity."""
    distances = 1 - directions @ directions.T
    others = 1 - np.eye(len(distances), dtype=np.float32)
    distances -= np.min(distances + 9 * (1 - others), axis=1, keepdims=True)
    distances *= others
    wanted = np.log(min(perplexity, (len(distances) - 1) / 2))
    log_sharpness = np.full((len(distances), 1), 4, np.float32)
    for halving in range(14):
        scaled = np.minimum(distances * np.exp(log_sharpness), 30)  # denormal floats are slow
        odds = np.exp(-scaled) * others
        total = odds.sum(axis=1, keepdims=True)
        entropy = np.log(total) + (odds * scaled).sum(axis=1, keepdims=True) / total
        log_sharpness += np.where(entropy > wanted, 5, -5) / 2**halving
    return np.asarray(odds / total)


def _principal_plane(directions: Floats) -> Floats:
    centred = directions - directions.mean(axis=0)
    plane = np.linalg.eigh(centred @ centred.T)[1][:, -2:]
    return np.asarray(plane * 0.01, np.float32)


def _descend(conditional: Floats, places: Floats) -> Floats:
    joint = (conditional + conditional.T) / np.float32(2 * len(places))
    velocity = np.zeros_like(places)
    for step in range(_STEPS):
        exaggeration, momentum = (_EXAGGERATION, 0.5) if step < _EXAGGERATED_STEPS else (1, 0.85)
        squares, ones = np.square(places).sum(axis=1), np.ones(len(places), np.float32)
        # 1 + |a − b|², as one product
        kernel = np.c_[places, squares + 1, ones] @ np.c_[-2 * places, ones, squares].T
        np.reciprocal(kernel, out=kernel)
        np.fill_diagonal(kernel, 0)
        pull = kernel * (-1 / (exaggeration * kernel.sum()))
        pull += joint
        pull *= kernel
        gradient = pull.sum(axis=1, keepdims=True) * places - pull @ places
        velocity = momentum * velocity - len(places) * gradient
        places = places + velocity
    return places
