"""Lays the most popular items out on a plane."""

from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from nearkin.arrays import Floats, Rows

MOST_ITEMS = 800


class Projection(NamedTuple):
    rows: Rows  # the most popular first
    places: Floats  # (rows, 2), from 0 to 1


def project(keys: Floats, popularity: Floats) -> Projection:
    """The seed is fixed, so every worker makes the same map."""
    from nearkin.nodes.flatten import flatten  # scikit-learn is large, and only a map needs it

    rows = np.argsort(-popularity, kind="stable")[:MOST_ITEMS]
    if len(rows) < 4 or keys.shape[1] < 2 or not np.ptp(keys[rows], axis=0).any():
        return Projection(rows[:0], np.empty((0, 2), np.float32))
    with threadpool_limits(1, "openmp"):  # several threads would add up in any order
        places = flatten(keys[rows], tsne=True, seed=0)
    places -= places.min(axis=0)
    return Projection(rows, places / np.maximum(places.max(axis=0), 1e-9))
