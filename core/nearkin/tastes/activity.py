"""A user's activity: a decayed count of their items, which predicts how many they take next.

An item's audience, the users most likely to take it next, is ranked by activity as well as by
taste. The decay is chosen for each log, on its latest events.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from nearkin.arrays import Floats
from nearkin.data.histories import Histories
from nearkin.data.weighting import ONES, Scale

_SAMPLED_EVENTS = 300_000  # a larger log is sampled by user, down to about so many
_HELD_OUT = 0.1  # the latest share of the events
_FEWEST_HELD_OUT = 50  # held-out items that were new to their user; with fewer, no decay is fitted
_EARLIEST = 0.01  # the log's span starts at this quantile, so that a stray date cannot stretch it

# The decays that are tried.
_HALF_LIVES = 0.5 ** np.arange(-1, 10)  # as shares of the log's span
_FLOORS = 0.002, 0.02, 0.1  # the least that an old item counts for


def fit_decay(histories: Histories, end: float | None) -> Scale:
    """The decay under which users' earlier items best predict how many new items they take next.

    `end` is the time of the log's last event. The result is `ONES`, which is no decay, if the log
    has no times or too few late events.
    """
    if histories.times is None or end is None:
        return ONES
    step = len(histories.items) // _SAMPLED_EVENTS + 1
    sample = histories.take(np.arange(0, len(histories), step))
    assert sample.times is not None

    # Cut the log in time, and count the items that each known user first took after the cut.
    start, cut = np.quantile(sample.times, [_EARLIEST, 1 - _HELD_OUT]).tolist()
    earlier = sample.where(sample.times <= cut).summed  # each user's distinct items
    are_known = earlier.lengths > 0
    new_items = (sample.summed.lengths - earlier.lengths)[are_known]
    if cut <= start or new_items.sum() < _FEWEST_HELD_OUT:
        return ONES

    def log_likelihood(decay: Scale) -> float:
        """Assumes that each new item goes to a user in proportion to the user's decayed count."""
        rates = decayed_counts(earlier, decay)[are_known]
        return float(new_items @ np.log(rates / rates.sum()))

    decays = [
        replace(ONES, half_life=float(share * (cut - start)), floor=floor, now=cut)
        for share, floor in product(_HALF_LIVES, _FLOORS)
    ]
    best = max([ONES, *decays], key=log_likelihood)
    return replace(best, now=end)


def decayed_counts(pairs: Histories, decay: Scale) -> Floats:
    """(users,): how many items each user has, where older items count for less."""
    counts = np.bincount(pairs.people, decay(pairs.weights, pairs.times), len(pairs))
    return counts.astype(np.float64, copy=False)
