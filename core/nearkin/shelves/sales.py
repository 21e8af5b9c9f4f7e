"""Decayed sales counts and new arrivals, for the best-seller, trending and new shelves.

A sale's age is the number of sales that came after it, not a duration. So neither a wrong
timestamp nor a pause between an export and the first recorded event makes the counts decay.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.data.interactions import Interactions
from nearkin.data.weighting import DAY
from nearkin.scoring.part import Part, Sizes

# The rows of `Sales.counts`.
BEST_SELLING = 0
LATELY = 1  # decays fast
USUALLY = 2

_LATEST = 1_000_000  # only this many of the latest sales are read
_FEWEST = 100  # sales in the shortest half-life
_OF_ALL_TIME = 0.1  # the weight of all-time popularity in the best-seller counts
_LATELY = 3 * DAY  # the short half-life, before it is converted to a number of sales
_USUALLY = 8  # the long half-life is this many times the short one
_CHANCE = 5  # sales added to a trend's denominator, so that a few chance sales are no trend
_NEW_FOR = 30 * DAY
_MISDATED = 0.05  # the share of a new item's events that may be older


@dataclass(frozen=True, eq=False)
class Sales(Part):
    kind = "sales"
    counts: Floats  # (3, items): with the half-life that predicts best, the short, the long
    half_lives: Floats  # (3,)
    arrivals: Rows

    @classmethod
    def of(cls, sold: Interactions, log: Interactions) -> Self:
        """`sold` has the goal events and `log` all events. Both have times and the same items."""
        times = np.asarray(sold.time)
        all_times = np.asarray(log.time)
        size = len(log.items)
        ranks = log.ranks
        end = ranks.max(all_times.max())
        items = _latest(sold, times)
        span = max(float(end - ranks.min(all_times.min())), 1.0)
        sales = ranks.sum(np.bincount(sold.item, minlength=size))
        overall = (sales + 0.5) / (sales.sum() + size / 2)
        usually = ranks.total(np.count_nonzero(times > ranks.max(times.max()) - _USUALLY * _LATELY))
        lately = max(min(usually / _USUALLY, len(items) / 50), _FEWEST)
        half_lives = np.array([_best_half_life(items, overall), lately, _USUALLY * lately])
        counts = decayed_sales(items, half_lives, size)
        counts[0] = _mixed(counts[0], overall)
        older = log.item[all_times <= end - min(_NEW_FOR, span / 10)]
        events = ranks.sum(np.bincount(log.item, minlength=size))
        is_new = ranks.sum(np.bincount(older, minlength=size)) <= _MISDATED * events
        return cls(counts, half_lives, np.flatnonzero(is_new))

    def checked(self, sizes: Sizes) -> Self:
        return self


def decayed_sales(items: Rows, half_lives: Floats, size: int) -> Floats:
    """(half-lives, size): each item's decayed count. `items` lists the sales, oldest first."""
    ages = np.arange(len(items))[::-1]
    return np.array([np.bincount(items, np.exp2(-ages / h), size) for h in half_lives], float)


def trend(lately: Floats, usually: Floats) -> Floats:
    """Each item's recent sales, divided by the sales that its usual share would give it."""
    expected = usually * (float(lately.sum()) / (float(usually.sum()) or 1))
    return np.asarray(lately / (expected + _CHANCE))


def _latest(sold: Interactions, times: Floats) -> Rows:
    """The items of the latest sales, oldest first. A user and item pair counts once a day."""
    ranks = sold.ranks
    start = max(len(times) - sold.ranks.part(_LATEST), 0)
    kept = times >= ranks.min(np.partition(times, start)[start])
    users = sold.user[kept].astype(np.int64) * ranks.size + ranks.rank
    pairs = ranks.joined(users << 32 | sold.item[kept])
    times = ranks.joined(times[kept])
    order = np.lexsort((times, pairs))
    pairs = pairs[order]
    times = times[order]
    counts = (np.diff(pairs, prepend=-1) != 0) | (np.diff(times // DAY, prepend=0) != 0)
    pairs = pairs[counts]
    times = times[counts]
    shuffled = np.random.default_rng(0).permutation(len(pairs))  # equal times favour no id
    return np.asarray(pairs[shuffled[np.argsort(times[shuffled], kind="stable")]] & 0xFFFFFFFF)


def _best_half_life(items: Rows, overall: Floats) -> float:
    """The half-life under which the earlier sales best predict the last fiftieth or so."""
    earlier, last = np.split(items, [len(items) - min(len(items) // 50 + _FEWEST, len(items) // 2)])
    half_lives = np.maximum(len(items) / 2.0 ** np.arange(10), _FEWEST)
    each = (_mixed(counts, overall) for counts in decayed_sales(earlier, half_lives, len(overall)))
    return float(half_lives[np.argmax([np.log(c[last] / c.sum()).sum() for c in each])])


def _mixed(counts: Floats, overall: Floats) -> Floats:
    return np.asarray((1 - _OF_ALL_TIME) * counts + _OF_ALL_TIME * counts.sum() * overall)
