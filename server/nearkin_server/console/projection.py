"""Lays items out on a plane."""

import numpy as np

from nearkin.arrays import Floats
from nearkin.data.terms import unit

_NEIGHBOURS = 15  # that attract an item
_STEPS = 150
_EARLY_STEPS = 40  # with a stronger attraction, which forms the clusters
_EXAGGERATION = 4
_MOMENTUM = 0.8


def principal_plane(keys: Floats) -> Floats:
    """(items, 2): the first two principal components of the keys' directions."""
    directions = np.pad(unit(keys), ((0, 0), (0, 2)))  # in case they have one dimension
    centred = directions - directions.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred)[1][:, :-3:-1]
    return np.asarray(centred @ axes)


def project(keys: Floats) -> Floats:
    """(items, 2), from 0 to 1, or no rows if the keys are too few or all alike.

    It is t-SNE (van der Maaten and Hinton, 2008), exact and without chance, so every worker makes
    the same map. scikit-learn's takes several seconds, with its import, and a page has one.
    """
    if len(keys) < 4 or keys.shape[1] < 2 or not np.ptp(unit(keys), axis=0).any():
        return np.empty((0, 2), np.float32)
    affinities = _affinities(keys)
    places = principal_plane(keys).astype(np.float32)
    places /= places.std()
    rate = np.float32(len(keys) / _EXAGGERATION)
    velocity = np.zeros_like(places)
    exaggerated = _EXAGGERATION * affinities
    for step in range(_STEPS):
        attraction = exaggerated if step < _EARLY_STEPS else affinities
        velocity = _MOMENTUM * velocity - rate * _gradient(places, attraction)
        places += velocity
    places -= places.min(axis=0)
    return np.asarray(places / np.maximum(places.max(axis=0), 1e-9))


def _affinities(keys: Floats) -> Floats:
    """(items, items), symmetric, with a sum of 1. A nearer neighbour has more."""
    directions = unit(keys)
    cosines = directions @ directions.T
    np.fill_diagonal(cosines, -np.inf)
    count = min(_NEIGHBOURS, len(keys) // 3)
    nearest = np.argsort(-cosines, axis=1, kind="stable")[:, :count]
    affinities = np.zeros(cosines.shape, np.float32)
    np.put_along_axis(affinities, nearest, 1 / np.arange(2, count + 2), axis=1)
    affinities = affinities + affinities.T
    return np.asarray(affinities / affinities.sum())


def _gradient(places: Floats, affinities: Floats) -> Floats:
    squares = (places * places).sum(axis=1)
    ones = np.ones_like(squares)
    # One product gives 1 + |a|² + |b|² - 2 a·b for each pair.
    left = np.column_stack([-2 * places, 1 + squares, ones])
    right = np.column_stack([places, ones, squares])
    closeness = left @ right.T
    np.reciprocal(closeness, out=closeness)
    np.fill_diagonal(closeness, 0)
    forces = closeness * (-1 / closeness.sum())
    forces += affinities
    forces *= closeness
    sums = forces @ right[:, :3]
    return np.asarray(sums[:, 2:] * places - sums[:, :2])
