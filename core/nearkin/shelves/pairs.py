"""Helpers for the shelves' models, which count each pair, such as a user and an item, only once."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from nearkin.arrays import Rows


class DistinctPairs(NamedTuple):
    first: Rows  # of each distinct pair, in sorted order
    second: Rows
    inverse: Rows  # for each pair that was given, its place among the distinct ones


def distinct_pairs(first: Rows, second: Rows) -> DistinctPairs:
    """Both columns must be from 0 to 2**31, so that a pair fits into one 64-bit number."""
    keys, inverse = np.unique(first.astype(np.int64) << 32 | second, return_inverse=True)
    return DistinctPairs(keys >> 32, keys & 0xFFFFFFFF, inverse)


def ones_at(rows: Rows, columns: Rows, shape: tuple[int, int]) -> sparse.csr_array:
    """A boolean matrix that is true at these cells, however often each is given."""
    return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape)
