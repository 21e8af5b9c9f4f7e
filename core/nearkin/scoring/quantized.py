"""Matrices quantized to int8, which take a quarter of the memory of float32.

A large version stores its user and item vectors this way. `Int8Matrix` can be indexed as an array
can, so most code takes either sort, as `Vectors`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Floats, Rows
from nearkin.data.histories import Histories
from nearkin.kernels.vectors import scaled_row_products, scaled_rows, weighted_row_sums
from nearkin.scoring.part import Part

_CACHED_CELLS = 1 << 17  # numbers in a block of rows, few enough to stay in the CPU's cache


@dataclass(frozen=True, eq=False)
class Int8Matrix(Part):
    """The matrix `rows[:, None] * codes * columns`. Rows that are read from it are float32.

    Matrices that differ by a factor for each row and each column share their codes.
    """

    kind = "narrow"
    codes: NDArray[np.int8]  # (n, dim or more); only the first dim columns are used
    rows: Floats  # (n,)
    columns: Floats  # (dim,)

    @classmethod
    def of(cls, matrix: Floats, columns: Floats | None = None) -> Self:
        """Quantize a matrix. The column scales default to the columns' norms."""
        if columns is None:
            columns = np.sqrt(np.einsum("ij,ij->j", matrix, matrix)) + np.float32(1e-20)
        narrow = cls(np.empty(matrix.shape, np.int8), np.empty(len(matrix), np.float32), columns)
        for block in blocks_of(*matrix.shape):
            even = matrix[block] / columns
            narrow.rows[block] = steps = np.abs(even).max(axis=1, initial=0) / 127
            narrow.codes[block] = np.rint(even / np.maximum(steps, 1e-30)[:, None])
        return narrow

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    def __getitem__(self, rows: Rows | slice) -> Floats:
        if isinstance(rows, slice):
            rows = np.arange(*rows.indices(len(self)))
        flat = np.ascontiguousarray(rows, np.int64).ravel()
        vectors = scaled_rows(self.codes, flat, self.rows, self.columns)
        return vectors if rows.ndim == 1 else vectors.reshape(*rows.shape, len(self.columns))

    def take(self, rows: Rows, axis: Literal[0], mode: Literal["clip"]) -> Floats:
        return self[rows]

    def products(self, query: Floats, rows: Rows) -> Floats:
        """One query's product with each of these rows."""
        return scaled_row_products(self.codes, rows, self.rows, self.columns, query)

    def against(self, queries: Floats, rows: Rows) -> Floats:
        """Every query's product with each of these rows: (queries, rows)."""
        scores = np.empty((len(queries), len(rows)), np.float32)
        scaled = queries * self.columns
        for block in blocks_of(len(rows), len(self.columns)):
            scores[:, block] = scaled @ self._codes(rows[block]).T
        return np.multiply(scores, self.rows[rows], out=scores)

    def summed(self, histories: Histories, x: Floats) -> Floats:
        """(people, dim): the sum of the rows for each person's events, weighted by `x`."""
        weights = (x * self.rows[histories.items]).astype(np.float32, copy=False)
        width = len(self.columns)
        sums = weighted_row_sums(self.codes, width, histories.starts, histories.items, weights)
        return np.multiply(sums, self.columns, out=sums)

    def _codes(self, rows: Rows) -> Floats:
        return self.codes.take(rows, axis=0)[..., : len(self.columns)].astype(np.float32)


Vectors = Floats | Int8Matrix


def blocks_of(rows: int, width: int) -> Iterator[slice]:
    """Slices that split a matrix's rows into blocks small enough for the CPU's cache."""
    step = _CACHED_CELLS // max(width, 1) + 1
    return (slice(start, start + step) for start in range(0, rows, step))


def lengths_of(vectors: Vectors) -> Floats:
    blocks = (vectors[block] for block in blocks_of(*vectors.shape))
    return np.concatenate([np.sqrt(np.vecdot(block, block)) for block in blocks])
