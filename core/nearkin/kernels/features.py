"""The forms in which a ranker gets a feature whose scale differs from one user to the next."""

import math

import numpy as np

from nearkin.arrays import Floats
from nearkin.kernels.compiling import kernel


@kernel
def roots_and_shares(values: Floats) -> Floats:
    """From (features, candidates): the signed roots, then each value over its row's largest."""
    count, width = values.shape
    forms = np.empty((2 * count, width), np.float32)
    for row in range(count):
        largest = np.float32(0)
        for value in values[row]:
            largest = max(largest, abs(value))
        scale = np.float32(1) / (largest + np.float32(1e-20))
        for column in range(width):
            value = values[row, column]
            forms[row, column] = math.copysign(math.sqrt(abs(value)), value)
            forms[count + row, column] = value * scale
    return forms
