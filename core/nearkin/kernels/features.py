"""Compiled kernels that turn scores and live counts into the ranker's input features."""

import math

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.kernels.compiling import Out, kernel

_FAINT_COUNT = np.float32(1e-6)  # a share below this is much like none
_FAINT_PAIR = np.float32(0.003)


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

    Their last column is of the user's last item. `idle` is the seconds since that.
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

    For both, the log of each view's mean share. Then, for both, the last event's total share:
    to be missing from a row says more where the row rests on many people.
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
