"""Reads of sparse item-to-item tables, given as the three arrays of the CSR format."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Floats, Mask, Rows
from nearkin.kernels.compiling import kernel

# numba has no float16, so a half is read as its 16 bits, and looked up here.
HALF_VALUES = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)


@kernel
def table_row_sums(
    indptr: Rows, indices: Rows, data: NDArray[Any], starts: Rows, rows: Rows, weights: Floats
) -> Floats:
    """(groups, items): each group's weighted sum of rows. `starts` says where each group begins."""
    sums = np.zeros((len(starts) - 1, len(indptr) - 1), np.float32)
    for group in range(len(starts) - 1):
        total = sums[group]
        for position in range(starts[group], starts[group + 1]):
            row = rows[position]
            weight = weights[position]
            for entry in range(indptr[row], indptr[row + 1]):
                total[indices[entry]] += weight * np.float32(data[entry])
    return sums


@kernel
def table_features(
    indptr: Rows,
    indices: Rows,
    halves: NDArray[np.uint16],
    half_values: Floats,
    history: Rows,
    views: Floats,
    columns: Rows,
    width: int,
) -> Floats:
    """(tables, views, candidates): each view's mean of what the history's rows give a candidate.

    `halves` is (entries, tables). `columns` has each item's place among the candidates, or -1.
    An event whose item is -1 has no row.
    """
    tables = halves.shape[1]
    features = np.zeros((tables, len(views), width), np.float32)
    for event in range(len(history)):
        row = history[event]
        if row < 0:
            continue
        for entry in range(indptr[row], indptr[row + 1]):
            column = columns[indices[entry]]
            if column < 0:
                continue
            for table in range(tables):
                value = half_values[halves[entry, table]]
                if value != 0:
                    for view in range(len(views)):
                        features[table, view, column] += views[view, event] * value
    return features
