"""Popularity priors for text search, which favour popular items among similar matches."""

import numpy as np

from nearkin.arrays import Floats

_POPULARITY_LIFT = 0.1  # the largest boost, as a share of the relevance
_LEAST_RELIABILITY = 0.01  # even counts that differ by chance break a tie


def popularity_priors(popularity: Floats) -> Floats:
    """(items,): factors on relevance, so that a broad query's top hits are its popular items."""
    return 1 + _POPULARITY_LIFT * standing(popularity)


def standing(counts: Floats) -> Floats:
    """Counts scaled to 0..1 by their roots. All are near 0 if they vary only as Poisson noise."""
    mean = float(counts.sum()) / len(counts)
    variance = float(counts @ counts) / len(counts) - mean**2
    reliability = 1 - mean / variance if variance > mean else 0
    roots = np.sqrt(counts, dtype=np.float32)
    return roots * (max(reliability, _LEAST_RELIABILITY) / (float(roots.max()) or 1))
