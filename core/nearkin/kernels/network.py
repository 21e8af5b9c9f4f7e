"""Compiled kernels for the steps of the ranker's network between its matrix products."""

import math
from typing import Any

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.kernels.compiling import Out, inlined, kernel

# The floor of a log probability. It keeps every candidate above zero in float32, so that the items
# that follow the candidates in a list can score lower still.
_LEAST_LOGIT = -40.0


@kernel
def clipped(features: Floats, limits: Floats) -> Floats:
    """Each row of (features, candidates), between its two limits."""
    values = np.empty(features.shape, np.float32)
    for row in range(features.shape[0]):
        low = limits[0, row]
        high = limits[1, row]
        for column in range(features.shape[1]):
            values[row, column] = min(max(features[row, column], low), high)
    return values


@kernel
def add_bias_and_rectify(values: Out[Floats], bias: Floats) -> None:
    """Add each unit's bias to its row of (units, candidates), and apply ReLU, in place."""
    for row in range(values.shape[0]):
        own = bias[row]
        for column in range(values.shape[1]):
            values[row, column] = max(values[row, column] + own, np.float32(0))


@inlined
def _log_sum_exp(logits: Floats) -> Any:
    highest = logits[0]
    for logit in logits:
        highest = max(highest, logit)
    total = np.float32(0)
    for logit in logits:
        total += math.exp(logit - highest)
    return highest + math.log(total)


@kernel
def softmax(logits: Floats) -> Floats:
    level = _log_sum_exp(logits)
    probabilities = np.empty(len(logits), np.float32)
    for place in range(len(logits)):
        probabilities[place] = math.exp(max(logits[place] - level, np.float32(_LEAST_LOGIT)))
    return probabilities


@kernel
def share_out(logits: Out[Floats], places: Rows, preferences: Floats) -> None:
    """Split the total probability of the candidates at `places` by the logits `preferences`."""
    own = np.empty(len(places), np.float32)
    for position in range(len(places)):
        own[position] = logits[places[position]]
    level = _log_sum_exp(own) - _log_sum_exp(preferences)
    for position in range(len(places)):
        logits[places[position]] = preferences[position] + level
