"""Compiled dot products and sums over selected rows of a float32 or int8 matrix.

Unlike a matrix product, these round a row's result the same way whichever rows come with it. The
row of an item added after training lies beyond the matrix, and reads as the matrix's last row.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Floats, Rows
from nearkin.kernels.compiling import Out, inlined, kernel


@inlined
def _write_products(matrix: NDArray[Any], rows: Rows, vector: Floats, products: Floats) -> None:
    """Write each row's dot product with `vector` into `products`.

    Rows are taken four at a time so that their memory loads overlap. `products` therefore needs
    room for three more values than there are rows.
    """
    last = len(rows) - 1
    for start in range(0, len(rows), 4):
        first = matrix[min(rows[start], len(matrix) - 1)]
        second = matrix[min(rows[min(start + 1, last)], len(matrix) - 1)]
        third = matrix[min(rows[min(start + 2, last)], len(matrix) - 1)]
        fourth = matrix[min(rows[min(start + 3, last)], len(matrix) - 1)]
        of_first = of_second = of_third = of_fourth = np.float32(0)
        for column in range(len(vector)):
            of_first += np.float32(first[column]) * vector[column]
            of_second += np.float32(second[column]) * vector[column]
            of_third += np.float32(third[column]) * vector[column]
            of_fourth += np.float32(fourth[column]) * vector[column]
        products[start] = of_first
        products[start + 1] = of_second
        products[start + 2] = of_third
        products[start + 3] = of_fourth


@kernel
def row_products(matrix: NDArray[Any], rows: Rows, vector: Floats) -> Floats:
    """`matrix[rows, : len(vector)] @ vector`"""
    products = np.empty(len(rows) + 3, np.float32)
    _write_products(matrix, rows, vector, products)
    return products[: len(rows)]


@kernel
def scaled_row_products(
    codes: NDArray[Any], rows: Rows, by_row: Floats, by_column: Floats, vector: Floats
) -> Floats:
    """`scaled_rows(codes, rows, by_row, by_column) @ vector`"""
    scaled = np.empty(len(vector), np.float32)
    for column in range(len(vector)):
        scaled[column] = vector[column] * by_column[column]
    products = np.empty(len(rows) + 3, np.float32)
    _write_products(codes, rows, scaled, products)
    for position in range(len(rows)):
        products[position] *= by_row[min(rows[position], len(by_row) - 1)]
    return products[: len(rows)]


@kernel
def add_entries(sums: Out[Floats], values: Floats, rows: Rows) -> None:
    """`sums += values[rows]`, but a row beyond the last adds nothing."""
    for position in range(len(rows)):
        if rows[position] < len(values):
            sums[position] += values[rows[position]]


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


@kernel
def scaled_rows(codes: NDArray[Any], rows: Rows, by_row: Floats, by_column: Floats) -> Floats:
    """`by_row[rows, None] * codes[rows, : len(by_column)] * by_column`"""
    vectors = np.empty((len(rows), len(by_column)), np.float32)
    for position in range(len(rows)):
        place = min(rows[position], len(codes) - 1)
        row = codes[place]
        scale = by_row[place]
        for column in range(len(by_column)):
            vectors[position, column] = np.float32(row[column]) * by_column[column] * scale
    return vectors


@inlined
def _dot(these: Floats, those: Floats) -> Any:
    total = np.float32(0)
    for column in range(len(these)):
        total += these[column] * those[column]
    return total


@inlined
def _inverse_length(vector: Floats, weights: Floats) -> Any:
    square = np.float32(1e-20)
    for column in range(len(vector)):
        square += weights[column] * vector[column] * vector[column]
    return np.float32(1) / np.sqrt(square)


@kernel
def unit_rows(vectors: Floats) -> Floats:
    """Each row scaled to length 1. A row of zeros stays zeros."""
    directions = np.empty(vectors.shape, np.float32)
    for row in range(len(vectors)):
        scale = np.float32(1 / (np.sqrt(_dot(vectors[row], vectors[row])) + 1e-30))
        for column in range(vectors.shape[1]):
            directions[row, column] = scale * vectors[row, column]
    return directions


@kernel
def mean_cosines(keys: Floats, views: Floats, ways: Floats) -> Floats:
    """(views, ways, candidates): each candidate's weighted mean cosine to the history's items.

    `keys` holds the history's vectors, then the candidates'. A view is a weight for each event of
    the history. A way is a weight for each dimension of the vectors.
    """
    events = views.shape[1]
    cosines = np.empty((len(views), len(ways), len(keys) - events), np.float32)
    for way in range(len(ways)):
        weights = ways[way]
        means = np.zeros((len(views), len(weights)), np.float32)
        for event in range(events):
            key = keys[event]
            scale = _inverse_length(key, weights)
            for view in range(len(views)):
                share = views[view, event] * scale
                for column in range(len(weights)):
                    means[view, column] += share * key[column] * weights[column]
        for candidate in range(len(keys) - events):
            key = keys[events + candidate]
            scale = _inverse_length(key, weights)
            for view in range(len(views)):
                cosines[view, way, candidate] = scale * _dot(means[view], key)
    return cosines
