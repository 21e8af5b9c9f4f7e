"""Popularity priors for text search, which favour popular items among similar matches.

Each item's relevance to a query is multiplied by its prior, which is at most a little over 1.
"""

import numpy as np

from nearkin.arrays import Floats

_POPULARITY_LIFT = 0.1  # the largest boost, as a share of the relevance
_LEAST_RELIABILITY = 0.01  # even counts that differ by chance break a tie


def popularity_priors(popularity: Floats) -> Floats:
    """(items,): factors on relevance, so that a broad query's top hits are its popular items."""
    return 1 + _POPULARITY_LIFT * relative_popularity(popularity)


def relative_popularity(counts: Floats) -> Floats:
    """The counts' square roots, scaled to 0..1 and shrunk as far as the counts are only noise.

    Counts that differ by pure chance have a variance equal to their mean, as Poisson counts do.
    """
    mean = float(counts.sum()) / len(counts)
    variance = float(counts @ counts) / len(counts) - mean**2
    reliability = 1 - mean / variance if variance > mean else 0
    reliability = max(reliability, _LEAST_RELIABILITY)
    roots = np.sqrt(counts, dtype=np.float32)
    largest = float(roots.max()) or 1
    return roots * (reliability / largest)
