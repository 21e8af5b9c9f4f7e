"""Compiled kernels that turn scores and live counts into the ranker's input features.

The live counters give each item's share of the recent events at several half-lives, its age, and
the items taken after it (successors) or near it (companions). A "view" is one weighting of a user's
events. Each result has a row for each number, and a column for each candidate.
"""

import math

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.kernels.compiling import Out, kernel

# Each is added to a share before its log is taken, so a share below it is much like none.
_FAINT_COUNT = np.float32(1e-6)  # for an item's share of the events
_FAINT_PAIR = np.float32(0.003)  # for an item's share of another's pairs


@kernel
def to_roots_and_shares(values: Out[Floats], count: int) -> None:
    """Rescale the first `count` rows of (features, candidates), which the next `count` repeat.

    The first become signed roots. In the repeats, each value is divided by its row's largest.
    """
    for row in range(count):
        largest = np.float32(0)
        for value in values[row]:
            largest = max(largest, abs(value))
        scale = np.float32(1) / (largest + np.float32(1e-20))
        for column in range(values.shape[1]):
            value = values[row, column]
            values[row, column] = math.copysign(math.sqrt(abs(value)), value)
            values[count + row, column] = value * scale


@kernel
def count_features(shares: Floats, ages: Floats, seconds_ago: Floats, idle: float) -> Floats:
    """(numbers, candidates), all as logs, from the live counters' shares and ages.

    The last column of `shares` and of `ages` is that of the user's last item. `seconds_ago` has the
    age of each of the user's events at their last one, and `idle` is the seconds since that one.

    The rows are: the share at each half-life; rises, which are ratios of a share to the share at a
    longer half-life; the rows of `ages`; how many of the user's events came after the item's first;
    the idle time; and the share and the age of the user's last item.
    """
    rates = len(shares)
    rises = (rates - 1) // 2
    width = shares.shape[1] - 1
    features = np.empty((rates + rises + len(ages) + 4, width), np.float32)
    for rate in range(rates):
        for column in range(width):
            features[rate, column] = math.log(shares[rate, column] + _FAINT_COUNT)
    for rise in range(rises):
        for column in range(width):
            shorter = features[2 * rise, column]
            features[rates + rise, column] = shorter - features[2 * rise + 2, column]
    for age in range(len(ages)):
        for column in range(width):
            features[rates + rises + age, column] = math.log(1 + ages[age, column])

    last_share = math.log(shares[2, width] + _FAINT_COUNT)
    last_age = math.log1p(ages[1, width])
    log_idle = math.log1p(idle)
    for column in range(width):
        # An item that was there during a user's earlier events may be one that they passed over.
        chances_to_see = 0
        for event in range(len(seconds_ago)):
            chances_to_see += seconds_ago[event] + idle < ages[2, column]
        features[-4, column] = math.log(np.float32(1 + chances_to_see))
        features[-3, column] = log_idle
        features[-2, column] = last_share
        features[-1, column] = last_age
    return features


@kernel
def pair_features(paired: Rows, shares: Floats, views: Floats, columns: Rows, width: int) -> Floats:
    """(numbers, candidates), from the successors and the companions of each event's item.

    The first rows are the log of the candidate's mean share under each view, for successors and
    then for companions. The last two are the total share of the last event's successors, and of its
    companions: for a candidate to be missing there says more if they rest on many people.

    `columns` has each item's place among the `width` candidates, or -1.
    """
    means = 2 * len(views)
    features = np.zeros((means + 2, width), np.float32)
    for kind in range(2):
        total = np.float32(0)
        for event in range(paired.shape[1]):
            total = np.float32(0)
            for place in range(paired.shape[2]):
                share = shares[kind, event, place]
                total += share
                column = columns[paired[kind, event, place]]
                if share > 0 and column >= 0:
                    for view in range(len(views)):
                        features[kind * len(views) + view, column] += views[view, event] * share
        for column in range(width):
            features[means + kind, column] = total
    none = math.log(_FAINT_PAIR)
    for row in range(means):
        for column in range(width):
            mean = features[row, column]
            features[row, column] = math.log(mean + _FAINT_PAIR) if mean else none
    return features
