"""Projects items' vectors onto a plane, by PCA or by t-SNE, for the console's maps.

An item's vector is called its "key". Only a key's direction counts here.
"""

import numpy as np

from nearkin.arrays import Floats
from nearkin.data.terms import unit

_NEIGHBOURS = 15  # that attract an item
_FEWEST_ITEMS = 4  # for t-SNE
_STEPS = 150  # of gradient descent
_EARLY_STEPS = 40  # with a stronger attraction, which forms the clusters
_EXAGGERATION = 4  # the factor on the attraction in those steps
_MOMENTUM = 0.8


def principal_plane(keys: Floats) -> Floats:
    """(items, 2): the first two principal components of the keys' directions."""
    directions = np.pad(unit(keys), ((0, 0), (0, 2)))  # in case they have one dimension
    centred = directions - directions.mean(axis=0)
    _, axes = np.linalg.eigh(centred.T @ centred)  # by rising variance
    return np.asarray(centred @ axes[:, [-1, -2]])


def project(keys: Floats) -> Floats:
    """(items, 2), from 0 to 1, or no rows if the keys are too few or all alike.

    It is t-SNE (van der Maaten and Hinton, 2008), exact and deterministic, so every worker makes
    the same map. scikit-learn's takes several seconds with its import: too long for a page.
    """
    count, dim = keys.shape
    if count < _FEWEST_ITEMS or dim < 2 or not np.ptp(unit(keys), axis=0).any():
        return np.empty((0, 2), np.float32)
    affinities = _affinities(keys)
    places = principal_plane(keys).astype(np.float32)
    places /= places.std()
    rate = np.float32(count / _EXAGGERATION)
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
    """(items, 2): the gradient of t-SNE's loss. It reuses its large arrays, for speed."""
    squares = (places * places).sum(axis=1)
    ones = np.ones_like(squares)
    # One product gives 1 + |a|² + |b|² - 2 a·b for each pair.
    left = np.column_stack([-2 * places, 1 + squares, ones])
    right = np.column_stack([places, ones, squares])
    closeness = left @ right.T
    np.reciprocal(closeness, out=closeness)  # Student's t kernel
    np.fill_diagonal(closeness, 0)

    # The force between two items is (affinity - share of all closeness) * closeness.
    forces = closeness * (-1 / closeness.sum())
    forces += affinities
    forces *= closeness

    # For each item: its forces times the others' places, and in the last column the forces alone.
    sums = forces @ right[:, :3]
    return np.asarray(sums[:, 2:] * places - sums[:, :2])
