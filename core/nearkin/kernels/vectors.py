"""Products and sums over some rows of a matrix of float32 or int8.

Unlike a matrix product, they round a row's result the same way whichever rows come with it.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Floats, Rows
from nearkin.kernels.compiling import kernel


@kernel
def row_products(matrix: NDArray[Any], rows: Rows, vector: Floats) -> Floats:
    """`matrix[rows, : len(vector)] @ vector`"""
    products = np.empty(len(rows), np.float32)
    for position in range(len(rows)):
        row = matrix[rows[position]]
        total = np.float32(0)
        for column in range(len(vector)):
            total += np.float32(row[column]) * vector[column]
        products[position] = total
    return products


@kernel
def weighted_row_sums(
    matrix: NDArray[Any], width: int, starts: Rows, rows: Rows, weights: Floats
) -> Floats:
    """(groups, width): each group's weighted sum of rows. `starts` says where each group begins."""
    sums = np.zeros((len(starts) - 1, width), np.float32)
    for group in range(len(starts) - 1):
        total = sums[group]
        for position in range(starts[group], starts[group + 1]):
            row = matrix[rows[position]]
            weight = weights[position]
            for column in range(width):
                total[column] += weight * np.float32(row[column])
    return sums
