"""Sorting and grouping of long columns of row numbers."""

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
    np.bitwise_and(keys, (1 << bits) - 1, out=order, casting="unsafe")
    keys >>= bits
    return order


def starts_of(groups: Rows, size: int) -> Rows:
    """(size + 1,): where each group begins, once the entries are sorted by group."""
    counts = np.zeros(size + 1, np.int64)
    np.add.at(counts[1:], groups, 1)  # bincount would first copy them to int64
    return counts.cumsum()


def spans(starts: Rows, ends: Rows) -> Rows:
    """The numbers from each start up to its end, one run after another."""
    lengths = ends - starts
    return np.asarray(np.arange(lengths.sum()) + (ends - lengths.cumsum()).repeat(lengths))


def entries_of(indptr: Rows, rows: Rows) -> tuple[Rows, Rows]:
    """The positions of these rows' entries in a CSR matrix, and the `indptr` of just these rows.

    The row -1 has no entries. For a few rows, this is several times as fast as SciPy's indexing.
    """
    firsts = indptr.take(rows)
    starts = np.zeros(len(rows) + 1, np.int64)
    lengths = np.maximum(indptr.take(rows + 1) - firsts, 0)
    starts[1:] = lengths
    np.add.accumulate(starts, out=starts)
    entries = (firsts - starts[:-1]).repeat(lengths)
    entries += np.arange(len(entries))
    return entries, starts


def rank_in_group(groups: Rows) -> Rows:
    """For each entry, the number of earlier entries in the same group."""
    order = np.argsort(groups, kind="stable")
    counts = np.empty(len(groups), np.int64)
    counts[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return counts
