"""A randomized SVD (Halko, Martinsson and Tropp, 2011) for large sparse matrices."""

import numpy as np
from scipy import sparse

from nearkin import Floats

_NOISE = 1e-6  # squared singular values below this share of the first are rounding error
_COLUMNS = 64  # multiplied at a time, so that the rows being gathered stay in the cache


def right_singular(
    matrix: sparse.csr_array, rank: int, rng: np.random.Generator, iterations: int = 5
) -> tuple[Floats, Floats]:
    """The leading singular values, falling, and right singular vectors: (columns, at most rank).

    Fewer come back where the matrix has a lower rank.
    """
    matrix = matrix.astype(np.float32)
    transposed = matrix.T.tocsr()
    if matrix.shape[0] >= matrix.shape[1]:
        energies, vectors = _leading(matrix, transposed, rank, rng, iterations)
    else:  # the dense work is done on the shorter side
        energies, left = _leading(transposed, matrix, rank, rng, iterations)
        vectors = transposed @ (left / np.sqrt(energies))
    return np.sqrt(energies), vectors


def _leading(
    tall: sparse.csr_array,
    wide: sparse.csr_array,
    rank: int,
    rng: np.random.Generator,
    iterations: int,
) -> tuple[Floats, Floats]:
    """The leading eigenpairs of `wide @ tall`, by subspace iteration."""
    width = rank + 16 + rank // 16
    if tall.shape[1] <= max(2 * width, 500):  # small enough to solve exactly
        return _falling((wide @ tall).toarray(), rank)

    def applied(basis: Floats) -> Floats:
        image = np.empty_like(basis)
        for start in range(0, basis.shape[1], _COLUMNS):
            columns = slice(start, start + _COLUMNS)
            image[:, columns] = wide @ (tall @ basis[:, columns])
        return image

    basis: Floats = rng.standard_normal((tall.shape[1], width), np.float32)
    shift = 0.0
    for step in range(iterations):
        # Centring the unwanted eigenvalues on zero about halves the steps.
        basis, least = _orthonormal(applied(basis) - np.float32(shift) * basis)
        shift = max(shift, (least + shift) / 2) if step else 0.0
    energies, rotation = _falling(basis.T @ applied(basis), rank)
    return energies, basis @ rotation


def _falling(gram: Floats, rank: int) -> tuple[Floats, Floats]:
    values, vectors = np.linalg.eigh(gram)
    kept = np.flatnonzero(values > _NOISE * values[-1])[::-1][:rank]
    return values[kept], vectors[:, kept]


def _orthonormal(columns: Floats) -> tuple[Floats, float]:
    """An orthonormal basis of the columns, and their least singular value.

    By the Gram matrix, which is several times as fast as QR, and exact enough in float64.
    """
    parts = (columns[row : row + 8192].astype(np.float64) for row in range(0, len(columns), 8192))
    values, vectors = np.linalg.eigh(sum(part.T @ part for part in parts))
    kept = values > _NOISE**2 * values[-1]
    lengths = np.sqrt(values[kept])
    return columns @ (vectors[:, kept] / lengths).astype(np.float32), float(lengths[0])
