"""Top-k ranking metrics with binary relevance, computed for each user."""

from functools import cache

import numpy as np

from nearkin.arrays import Floats, Mask, Rows


@cache
def discounts(k: int) -> Floats:
    """What a hit at each rank adds to the discounted cumulative gain."""
    return np.asarray(1 / np.log2(np.arange(2, k + 2)))


def per_user(hits: Mask, relevant: Rows, k: int) -> dict[str, Floats]:
    """Each user's metrics at `k`.

    `hits` is (users, at least k): whether the item at each rank is relevant. `relevant` counts each
    user's relevant items. NDCG's ideal list and MAP's divisor have min(k, relevant) hits.
    """
    hits = hits[:, :k]
    ranks = np.arange(1, k + 1)
    found = hits.sum(axis=1)
    possible = np.minimum(relevant, k)
    return {
        "precision": found / k,
        "recall": found / relevant,
        "ndcg": hits @ discounts(k) / discounts(k).cumsum()[possible - 1],
        "map": (hits * hits.cumsum(axis=1) / ranks).sum(axis=1) / possible,
        "mrr": (hits / ranks).max(axis=1),
        "hit_rate": (found > 0).astype(float),
    }


def means(figures: dict[str, Floats], users: Rows | Mask | slice = slice(None)) -> dict[str, float]:
    """The mean of each measure over these users, and F1 from mean precision and mean recall."""
    mean = {name: float(values[users].mean()) for name, values in figures.items()}
    precision = mean["precision"]
    recall = mean["recall"]
    return mean | {"f1": 2 * precision * recall / (precision + recall or 1)}
