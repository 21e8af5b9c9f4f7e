"""The best items by a score that is a match of vectors plus a lift that no index can see."""

from collections.abc import Callable

import numpy as np

from nearkin.arrays import Floats, Mask, Rows
from nearkin.query.scored import Scored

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
    """From the items that match best and those that are lifted most.

    Where `nearest` comes from an exact search, the result is that of scoring every eligible item:
    no other item matches better than the last of them, so only a large lift could put it ahead.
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

    ceiling = matches.min() + _ROUNDING * np.abs(matches).max()
    gap = found.scores[-1] - ceiling
    if lifts is None and gap > 0:
        return found
    rivals = (unscored if lifts is None else unscored & (lifts >= gap)).nonzero()[0]
    return Scored.joined([found, scored(rivals, match_of(rivals))]).best(count, ties)


def most_lifted(lifts: Floats, eligible: Mask, count: int) -> Rows:
    """At most so many eligible items, in no order."""
    items = (eligible & (lifts > 0)).nonzero()[0]
    if len(items) <= count:
        return items
    return items[lifts[items].argpartition(-count)[-count:]]
