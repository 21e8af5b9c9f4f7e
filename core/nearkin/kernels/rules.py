"""Compiled loops for the boost and diversity rules, which reorder a ranked list.

A boost multiplies some items' scores, and diversity trades score for distance from the items above.
`rules/boosts.py` and `rules/diversity.py` have the rules themselves.
"""

import numpy as np

from nearkin.arrays import Floats, Mask, Rows
from nearkin.kernels.compiling import Out, inlined, kernel

POOL = 50  # the diversity rule picks among this many of the best remaining items
PICKS = 10  # picks between two refills of the pool


@kernel
def boosted_scores(scores: Floats, factors: Floats, least: float) -> Floats:
    """Apply boost factors, so that a factor above 1 raises a score whatever its sign.

    No factor could lift a score of zero, so a score below `least` gains as if it were `least`.
    """
    boosted = np.empty(len(scores), np.float64)
    for place in range(len(scores)):
        score = np.float64(scores[place])
        factor = factors[place]
        shortfall = least - min(max(score, 0.0), least)
        head_start = max(factor - 1, 0.0) * shortfall
        boosted[place] = head_start + (score / factor if score < 0 else score * factor)
    return boosted


@kernel
def diverse_picks(
    scores: Floats, directions: Floats, nearest: Out[Floats], diversity: float, count: int
) -> Rows:
    """The indexes of the next `count` items, by maximal marginal relevance.

    `directions` are the items' unit vectors. `nearest` holds each item's cosine to the most similar
    earlier pick, and is updated in place.
    """
    picks = np.empty(min(count, len(scores)), np.int64)
    are_left = np.ones(len(scores), np.bool_)
    pool_end = 0
    lowest = 0.0
    spread = 1.0
    for turn in range(len(picks)):
        if turn % PICKS == 0:
            pool_end = min(turn + POOL, len(scores))
            lowest, spread = _score_range(scores, are_left, pool_end)

        pick = -1
        best = 0.0
        for place in range(pool_end):
            relevance = (scores[place] - lowest) / spread
            marginal = (1 - diversity) * relevance - diversity * nearest[place]
            if are_left[place] and (pick < 0 or marginal > best):
                pick = place
                best = marginal
        picks[turn] = pick
        are_left[pick] = False
        _update_nearest(directions, pick, are_left, nearest)
    return picks


@inlined
def _score_range(scores: Floats, are_left: Mask, end: int) -> tuple[float, float]:
    """The lowest score that is left before `end`, and its distance to the highest."""
    lowest = np.inf
    highest = -np.inf
    for place in range(end):
        if are_left[place]:
            lowest = min(lowest, scores[place])
            highest = max(highest, scores[place])
    return lowest, max(highest - lowest, 1e-30)


@inlined
def _update_nearest(directions: Floats, pick: int, are_left: Mask, nearest: Out[Floats]) -> None:
    """Raise each remaining item's `nearest` to its cosine with the new pick, if that is higher."""
    for place in range(len(nearest)):
        cosine = np.float32(0)
        if are_left[place]:
            for column in range(directions.shape[1]):
                cosine += directions[place, column] * directions[pick, column]
        nearest[place] = max(nearest[place], cosine)
