"""Lays items out on a plane."""

import numpy as np
from threadpoolctl import threadpool_limits

from nearkin.arrays import Floats


def project(keys: Floats) -> Floats:
    """(items, 2), from 0 to 1, or no rows if the keys are too few or all alike.

    The seed is fixed, so every worker makes the same map.
    """
    from nearkin.nodes.flatten import flatten  # scikit-learn is large, and only a map needs it

    if len(keys) < 4 or keys.shape[1] < 2 or not np.ptp(keys, axis=0).any():
        return np.empty((0, 2), np.float32)
    with threadpool_limits(1, "openmp"):  # several threads would add up in any order
        places = flatten(keys, tsne=True, seed=0)
    places -= places.min(axis=0)
    return np.asarray(places / np.maximum(places.max(axis=0), 1e-9))
