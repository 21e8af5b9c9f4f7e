"""Sorting and grouping of long columns of row numbers.

A log has millions of events, and these helpers are several times faster than the plain NumPy or
SciPy calls for the same results.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from nearkin.arrays import Rows


def sort_with_order(keys: NDArray[np.int64]) -> Rows:
    """Sort in place, stably, and return where each key was.

    A key carries its position in its low bits, which is several times faster than `argsort`.
    """
    bits = len(keys).bit_length()
    order = np.arange(len(keys), dtype=sparse.get_index_dtype(maxval=len(keys)))
    keys <<= bits
    keys |= order
    half = len(keys) // 2
    if half:  # after partitioning, two threads can each sort one half
        keys.partition(half)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(np.ndarray.sort, np.split(keys, [half])))
    position_mask = (1 << bits) - 1
    np.bitwise_and(keys, position_mask, out=order, casting="unsafe")
    keys >>= bits
    return order


def starts_of(groups: Rows, size: int) -> Rows:
    """(size + 1,): where each group begins, once the entries are sorted by group."""
    counts = np.zeros(size + 1, np.int64)
    np.add.at(counts[1:], groups, 1)  # bincount would first copy them to int64
    return counts.cumsum()


def spans(starts: Rows, ends: Rows) -> Rows:
    """The concatenated ranges: [2, 3, 7, 8, 9] for the starts [2, 7] and the ends [4, 10]."""
    lengths = ends - starts
    shifts = ends - lengths.cumsum()  # from a range's place in the result to its own numbers
    return np.asarray(np.arange(lengths.sum()) + shifts.repeat(lengths))


def entries_of(indptr: Rows, rows: Rows) -> tuple[Rows, Rows]:
    """The positions of these rows' entries in a CSR matrix, and the `indptr` of just these rows.

    The row -1 has no entries. For a few rows, this is several times as fast as SciPy's indexing.
    """
    old_starts = indptr.take(rows)
    lengths = np.maximum(indptr.take(rows + 1) - old_starts, 0)
    new_indptr = np.zeros(len(rows) + 1, np.int64)
    new_indptr[1:] = lengths
    np.add.accumulate(new_indptr, out=new_indptr)
    shifts = old_starts - new_indptr[:-1]
    entries = shifts.repeat(lengths)
    entries += np.arange(len(entries))
    return entries, new_indptr


def rank_in_group(groups: Rows) -> Rows:
    """For each entry, the number of earlier entries in the same group."""
    order = np.argsort(groups, kind="stable")
    sorted_groups = groups[order]
    group_starts = np.searchsorted(sorted_groups, sorted_groups)
    counts = np.empty(len(groups), np.int64)
    counts[order] = np.arange(len(groups)) - group_starts
    return counts
