"""Compiled kernels that add up retrievers' scores by item.

`totals` is scratch space with a zero for each item, and is all zeros again on return.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Floats, Mask, Rows
from nearkin.kernels.compiling import Out, inlined, kernel

NEGLIGIBLE = 1e-3  # an event with no more than this share of a history's weight is skipped


@inlined
def _collect(totals: Floats, items: Rows, sums: Floats) -> None:
    """Move these items' totals out of the scratch space."""
    for place in range(len(items)):
        sums[place] = totals[items[place]]
        totals[items[place]] = 0


@kernel
def scaled_to(scores: Floats, best: float) -> Floats:
    """The scores, times the factor that makes their highest `best`."""
    highest = np.float32(1e-20)
    for score in scores:
        highest = max(highest, score)
    factor = np.float32(best / highest)
    scaled = np.empty(len(scores), np.float32)
    for place in range(len(scores)):
        scaled[place] = factor * scores[place]
    return scaled


@kernel
def sum_by_item(
    items: Rows, values: Floats, eligible: Mask, totals: Out[Floats]
) -> tuple[Rows, Floats]:
    """The distinct eligible items that have a value above zero, and the sum of each one's."""
    distinct = np.empty(len(items) + 1, np.int64)
    sums = np.empty(len(items), np.float32)
    count = 0
    for place in range(len(items)):
        item = items[place]
        if values[place] > 0 and eligible[item]:
            distinct[count] = item
            count += totals[item] == 0
            totals[item] += values[place]
    _collect(totals, distinct[:count], sums)
    return distinct[:count], sums[:count]


@kernel
def sum_of_rows(
    indptr: Rows,
    indices: Rows,
    data: NDArray[Any],
    rows: Rows,
    weights: Floats,
    eligible: Mask,
    totals: Out[Floats],
) -> tuple[Rows, Floats]:
    """The eligible items that these rows of a CSR table name, and their weighted sums.

    No entry is below zero. A row of -1, or with a negligible weight, is left out.
    """
    most = 0
    for row in rows:
        if row >= 0:
            most += indptr[row + 1] - indptr[row]
    distinct = np.empty(most + 1, np.int64)
    sums = np.empty(most, np.float32)
    count = 0
    for event in range(len(rows)):
        row = rows[event]
        if row < 0 or weights[event] <= NEGLIGIBLE:
            continue
        weight = weights[event]
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            item = np.uint64(indices[entry])
            value = weight * np.float32(data[entry]) * np.float32(eligible[item])
            total = totals[item]
            distinct[np.uint64(count)] = item
            count += (total == 0) & (value > 0)
            totals[item] = total + value
    _collect(totals, distinct[:count], sums)
    return distinct[:count], sums[:count]
