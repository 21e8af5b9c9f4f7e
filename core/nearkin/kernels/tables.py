"""Compiled sums over rows of sparse item-to-item tables, given as the three arrays of CSR format.

A subscript is made unsigned in an inner loop, which saves numba its check for a negative one.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Floats, Rows
from nearkin.kernels.compiling import kernel

# numba has no float16, so a half is read as its 16 bits, and looked up here.
HALF_VALUES = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)


@kernel
def table_row_sums(
    indptr: Rows,
    indices: Rows,
    data: NDArray[Any],
    width: int,
    starts: Rows,
    rows: Rows,
    weights: Floats,
) -> Floats:
    """(groups, width): each group's weighted sum of rows. `starts` says where each group begins."""
    sums = np.zeros((len(starts) - 1, width), np.float32)
    for group in range(len(starts) - 1):
        total = sums[group]
        for position in range(starts[group], starts[group + 1]):
            row = rows[position]
            weight = weights[position]
            for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                total[np.uint64(indices[entry])] += weight * np.float32(data[entry])
    return sums


@kernel
def table_features(
    indptr: Rows,
    indices: Rows,
    codes: NDArray[Any],
    decoded: Floats,
    history: Rows,
    views: Floats,
    columns: Rows,
    width: int,
) -> Floats:
    """(tables * views, candidates): how strongly each table links the history to each candidate.

    A view is one weighting of the history's events. The tables share their `indptr` and `indices`.
    Their values are stored as `codes`, (entries, tables), which index `decoded`. `columns` has each
    item's place among the candidates, or -1. An event whose item is -1 is skipped.
    """
    tables = codes.shape[1]
    features = np.zeros((tables * len(views), width), np.float32)
    hits = np.empty(width + 1, np.uint64)
    for event in range(len(history)):
        row = history[event]
        if row < 0:
            continue
        # Collect the row's entries that are candidates. Writing every one avoids a branch.
        count = 0
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            hits[count] = entry
            count += columns[np.uint64(indices[entry])] >= 0
        for view in range(len(views)):
            weight = views[view, event]
            for hit in range(count if weight else 0):
                entry = hits[hit]
                column = np.uint64(columns[np.uint64(indices[entry])])
                for table in range(tables):
                    value = decoded[codes[entry, table]]
                    features[np.uint64(table * len(views) + view), column] += weight * value
    return features
