"""Trades score for variety within a list."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from nearkin.arrays import Floats, Rows


def unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30))


def diversified(
    scores: Floats, keys: Floats, diversity: float, k: int, admit: Callable[[int], bool]
) -> Rows:
    """Places of up to k items, by maximal marginal relevance (Carbonell and Goldstein, 1998).

    Each next item has the best mix of its score, scaled to 0..1, and its cosine distance from the
    nearest item already picked.
    """
    relevance = (scores - scores.min()) / max(np.ptp(scores), 1e-30)
    directions, nearest = unit(keys), np.full(len(scores), -1.0)
    picks: list[int] = []
    left = np.ones(len(scores), bool)
    while len(picks) < k and left.any():
        merit = (1 - diversity) * relevance - diversity * nearest
        place = int(np.argmax(np.where(left, merit, -np.inf)))
        left[place] = False
        if admit(place):
            picks.append(place)
            nearest = np.maximum(nearest, directions @ directions[place])
    return np.array(picks, np.int64)


def capped(values: Callable[[int], Sequence[Hashable]], most: int) -> Callable[[int], bool]:
    """Admits items until one of their values has been admitted `most` times."""
    counts: Counter[Hashable] = Counter()

    def admit(place: int) -> bool:
        own = set(values(place))
        if any(counts[value] >= most for value in own):
            return False
        counts.update(own)
        return True

    return admit
