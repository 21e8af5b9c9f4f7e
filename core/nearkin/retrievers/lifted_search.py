"""Finds the best items when a score is a vector match plus a second term, the lift.

The vector index knows only the match. So its results are joined by the items with the largest
lifts, and all of those are scored in full.
"""

from collections.abc import Callable

import numpy as np

from nearkin.arrays import Floats, Mask, Rows
from nearkin.query.scored import Scored, best_eligible

_ROUNDING = 1e-5  # an index adds up in another order, so its scores differ by this share


def best_with_lifts(
    nearest: Rows,
    match_of: Callable[[Rows], Floats],
    lifts: Floats | None,
    eligible: Mask,
    count: int,
    ties: Rows,
    *,
    is_exact: bool,
) -> Scored:
    """The `count` best of `nearest`, which the index found, and of the most lifted items.

    If the index `is_exact`, the result is that of scoring every eligible item. No other item
    matches better than the worst of `nearest`, so only one with a large lift could get ahead, and
    those are scored too.
    """
    if not len(nearest):
        return Scored(nearest, np.empty(0, np.float32))
    unscored = eligible.copy()

    def scored(items: Rows, matches: Floats) -> Scored:
        unscored[items] = False
        return Scored(items, matches if lifts is None else matches + lifts[items])

    matches = match_of(nearest)
    found = scored(nearest, matches)
    if lifts is not None:
        lifted = most_lifted(lifts, unscored, len(nearest))
        found = Scored.joined([found, scored(lifted, match_of(lifted))])
    found = found.best(count, ties)
    if not is_exact:
        return found

    # An unscored item matches at most `ceiling`, so it needs a lift of `gap` to enter the list.
    ceiling = matches.min() + _ROUNDING * np.abs(matches).max()
    gap = found.scores[-1] - ceiling
    if lifts is None and gap > 0:
        return found
    rivals = (unscored if lifts is None else unscored & (lifts >= gap)).nonzero()[0]
    return Scored.joined([found, scored(rivals, match_of(rivals))]).best(count, ties)


def most_lifted(lifts: Floats, eligible: Mask, count: int) -> Rows:
    """About `count` eligible items with the largest positive lifts, in no order."""
    return best_eligible(lifts, eligible, count, floor=0.0)
