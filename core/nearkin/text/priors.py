"""How far what sells may lift an item above others that match a query alike."""

import numpy as np

from nearkin.arrays import Floats

_POPULARITY_LIFT = 0.1  # the most that it adds to a relevance, as a share of it
_LEAST_RELIABILITY = 0.01  # even counts that differ by chance break a tie


def popularity_priors(popularity: Floats) -> Floats:
    """Factors that bring the popular ones of a broad word's many items into the head."""
    return 1 + _POPULARITY_LIFT * standing(popularity)


def standing(counts: Floats) -> Floats:
    """From 0 to 1, and near 0 for all if the counts differ no more than chance makes them."""
    mean = float(counts.sum()) / len(counts)
    variance = float(counts @ counts) / len(counts) - mean**2
    reliability = 1 - mean / variance if variance > mean else 0
    roots = np.sqrt(counts, dtype=np.float32)
    return roots * (max(reliability, _LEAST_RELIABILITY) / (float(roots.max()) or 1))
