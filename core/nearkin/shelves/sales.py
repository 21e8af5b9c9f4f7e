"""Decayed sales counts and new arrivals, for the best-seller, trending and new shelves.

A shelf is a kind of list, and a sale is an event of the goal's type, such as a purchase. These are
the counts at training, to which `live/charts.py` adds the sales since.

A sale's age is the number of sales that came after it, not a duration. So neither a wrong
timestamp nor a pause between an export and the first recorded event makes the counts decay.

`ranks` are the processes of a distributed training, not chart positions. Each holds some users.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.data.interactions import Interactions
from nearkin.data.weighting import DAY
from nearkin.scoring.part import Part

# The rows of `Sales.counts`.
BEST_SELLING = 0  # decays at the half-life that best predicts the log's last sales
LATELY = 1  # decays fast
USUALLY = 2  # decays slowly; a trend compares `LATELY` with it

_LATEST = 1_000_000  # only this many of the latest sales are read
_OF_ALL_TIME = 0.1  # the weight of all-time popularity in the best-seller counts
_PRIOR_SALES = 0.5  # of each item, in its all-time share
_CHANCE = 5  # sales added to a trend's denominator, so that a few chance sales are no trend

# Half-lives, in sales.
_FEWEST = 100  # no half-life is shorter
_LATELY = 3 * DAY  # the trend's short one, before it is converted to a number of sales
_USUALLY = 8  # the trend's long one is this many times the short one
_LAST_PART = 50  # "the last sales" of a log are this part of them: a fiftieth
_HALF_LIVES_TRIED = 10  # for the best sellers: the whole log, half of it, and so on

# An item is new if nearly all its events lie in the log's last days.
_NEW_FOR = 30 * DAY  # the length of those last days, in seconds
_NEW_FOR_PART = 10  # in a short log, its last tenth
_MISDATED = 0.05  # the share of a new item's events that may be older


@dataclass(frozen=True, eq=False)
class Sales(Part):
    kind = "sales"
    counts: Floats  # (3, items): with the half-life that predicts best, the short, the long
    half_lives: Floats  # (3,)
    arrivals: Rows  # the items that are new

    @classmethod
    def fit(cls, sold: Interactions, log: Interactions) -> Self:
        """`sold` has the goal events and `log` all events. Both have times and the same items."""
        size = len(log.items)
        latest = _latest_sales(sold)
        all_time_shares = _all_time_shares(sold, size)
        short = _short_half_life(sold, len(latest))
        half_lives = np.array([_best_half_life(latest, all_time_shares), short, _USUALLY * short])
        counts = decayed_sales(latest, half_lives, size)
        counts[BEST_SELLING] = _with_all_time(counts[BEST_SELLING], all_time_shares)
        return cls(counts, half_lives, _new_arrivals(log))


def decayed_sales(items: Rows, half_lives: Floats, size: int) -> Floats:
    """(half-lives, size): each item's decayed count. `items` lists the sales, oldest first."""
    ages = np.arange(len(items))[::-1]
    counts = [np.bincount(items, np.exp2(-ages / half_life), size) for half_life in half_lives]
    return np.array(counts, float)


def trend(lately: Floats, usually: Floats) -> Floats:
    """Each item's recent sales, divided by the sales that its usual share would give it."""
    expected = usually * (float(lately.sum()) / (float(usually.sum()) or 1))
    return np.asarray(lately / (expected + _CHANCE))


def _latest_sales(sold: Interactions) -> Rows:
    """The items of all ranks' latest sales, oldest first. A user's item counts once a day."""
    ranks = sold.ranks
    times = np.asarray(sold.time)
    start = max(len(times) - ranks.part(_LATEST), 0)
    is_latest = times >= ranks.min(np.partition(times, start)[start])
    users = sold.user[is_latest].astype(np.int64) * ranks.size + ranks.rank  # unique over all ranks
    pairs = ranks.joined(users << 32 | sold.item[is_latest])
    times = ranks.joined(times[is_latest])

    by_pair = np.lexsort((times, pairs))
    pairs = pairs[by_pair]
    times = times[by_pair]
    starts_pair = np.diff(pairs, prepend=-1) != 0
    starts_day = np.diff(times // DAY, prepend=0) != 0
    items = pairs[starts_pair | starts_day] & 0xFFFFFFFF
    times = times[starts_pair | starts_day]

    shuffled = np.random.default_rng(0).permutation(len(items))  # equal times favour no id
    oldest_first = shuffled[np.argsort(times[shuffled], kind="stable")]
    return np.asarray(items[oldest_first])


def _all_time_shares(sold: Interactions, size: int) -> Floats:
    sales = sold.ranks.sum(np.bincount(sold.item, minlength=size))
    return np.asarray((sales + _PRIOR_SALES) / (sales.sum() + size * _PRIOR_SALES))


def _short_half_life(sold: Interactions, sales: int) -> float:
    """The usual number of sales in `_LATELY`, by the last weeks. A short log gets fewer."""
    times = np.asarray(sold.time)
    since = sold.ranks.max(times.max()) - _USUALLY * _LATELY
    usual_sales = sold.ranks.total(np.count_nonzero(times > since)) / _USUALLY
    return max(min(usual_sales, sales / _LAST_PART), _FEWEST)


def _best_half_life(items: Rows, all_time_shares: Floats) -> float:
    """The half-life under which the earlier sales give the last ones the highest likelihood."""
    held_out = min(len(items) // _LAST_PART + _FEWEST, len(items) // 2)
    earlier, last = np.split(items, [len(items) - held_out])
    half_lives = np.maximum(len(items) / 2.0 ** np.arange(_HALF_LIVES_TRIED), _FEWEST)
    log_likelihoods = []
    for decayed in decayed_sales(earlier, half_lives, len(all_time_shares)):
        counts = _with_all_time(decayed, all_time_shares)
        log_likelihoods.append(np.log(counts[last] / counts.sum()).sum())
    return float(half_lives[np.argmax(log_likelihoods)])


def _with_all_time(counts: Floats, all_time_shares: Floats) -> Floats:
    """Mix the all-time shares into decayed counts, and keep their sum."""
    return np.asarray((1 - _OF_ALL_TIME) * counts + _OF_ALL_TIME * counts.sum() * all_time_shares)


def _new_arrivals(log: Interactions) -> Rows:
    ranks = log.ranks
    times = np.asarray(log.time)
    end = ranks.max(times.max())
    span = max(float(end - ranks.min(times.min())), 1.0)
    is_older = times <= end - min(_NEW_FOR, span / _NEW_FOR_PART)
    events = ranks.sum(np.bincount(log.item, minlength=len(log.items)))
    older_events = ranks.sum(np.bincount(log.item[is_older], minlength=len(log.items)))
    return np.flatnonzero(older_events <= _MISDATED * events)
