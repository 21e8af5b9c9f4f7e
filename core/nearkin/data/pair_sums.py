"""Sums a log's events into a sparse matrix with one entry for each (row, column) pair.

SciPy's conversion from COO would do the same for the weights. This also finds each pair's latest
time, and its sums do not depend on the order of the events.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import sparse

from nearkin.arrays import Floats, Rows
from nearkin.data.sorting import sort_with_order, starts_of


def sum_pairs(
    rows: Rows, columns: Rows, weights: Floats, times: Floats | None, shape: tuple[int, int]
) -> tuple[sparse.csr_array, Floats | None]:
    """The matrix of summed weights, and each entry's latest time if there are times."""
    order, sorted_columns = _sorted(rows, columns, shape)
    row_starts = starts_of(rows, shape[0])

    # After sorting, each pair is one first event followed by its repeats, which are usually few.
    is_first = np.ones(len(order) + 1, bool)  # one longer, for the end of the last row
    is_first[1:-1] = sorted_columns[1:] != sorted_columns[:-1]
    is_first[row_starts] = True
    repeats = np.flatnonzero(~is_first)
    is_first = is_first[:-1]
    first_events = order[is_first]
    repeat_events = order[repeats]

    # A repeat's pair is its sorted position, less the repeats up to and including itself.
    pair_of_repeat = repeats - np.arange(1, len(repeats) + 1)
    starts_group = np.diff(pair_of_repeat, prepend=-1) > 0
    repeated_pairs = pair_of_repeat[starts_group]
    group_of_repeat = np.cumsum(starts_group) - 1  # an index into `repeated_pairs`

    def per_pair(values: Floats, combine: np.ufunc) -> Floats:
        combined: Floats = values[first_events]
        # Summing in float64 hides the order of the events from a float32 result.
        of_repeated = combined[repeated_pairs].astype(np.float64)
        combine.at(of_repeated, group_of_repeat, values[repeat_events].astype(np.float64))
        combined[repeated_pairs] = of_repeated
        return combined

    with ThreadPoolExecutor(1) as second_thread:  # both mostly wait for memory
        latest = None if times is None else second_thread.submit(per_pair, times, np.maximum)
        summed = per_pair(weights, np.add).astype(np.float32, copy=False)
        index_type = sparse.get_index_dtype(maxval=max(len(first_events), *shape))
        indptr = (row_starts - np.searchsorted(repeats, row_starts)).astype(index_type)
        indices = sorted_columns[is_first].astype(index_type, copy=False)
        matrix = sparse.csr_array((summed, indices, indptr), shape)
    return matrix, latest.result() if latest else None


def _sorted(rows: Rows, columns: Rows, shape: tuple[int, int]) -> tuple[Rows, Rows]:
    """The order of the events by row and then by column, and their columns in that order."""
    row_bits = shape[0].bit_length()
    column_bits = shape[1].bit_length()
    if row_bits + column_bits + len(rows).bit_length() < 64:  # one sort of packed keys will do
        keys = rows.astype(np.int64)
        keys <<= column_bits
        keys |= columns
        order = sort_with_order(keys)
        keys &= (1 << column_bits) - 1
        return order, keys.astype(np.int32)
    by_column = sort_with_order(columns.astype(np.int64))
    order = by_column[sort_with_order(rows[by_column].astype(np.int64))]
    return order, columns[order]
