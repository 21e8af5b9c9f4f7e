"""A randomized SVD (Halko, Martinsson and Tropp, 2011) for large sparse matrices."""

import numpy as np
from scipy import sparse

from nearkin import Floats

_OVERSAMPLING = 16
_NOISE = 1e-6  # squared singular values below this share of the first are rounding error


def right_singular(
    matrix: sparse.csr_array, rank: int, rng: np.random.Generator, iterations: int = 5
) -> tuple[Floats, Floats]:
    """The leading singular values, falling, and right singular vectors: (columns, at most rank).

    Fewer come back where the matrix has a lower rank.
    """
    matrix, width = matrix.astype(np.float32), rank + _OVERSAMPLING
    transposed = matrix.T.tocsr()
    if 4 * width >= matrix.shape[1]:  # small enough to solve exactly
        energies, vectors = _falling((transposed @ matrix).toarray())
        return np.sqrt(energies[:rank]), vectors[:, :rank]
    basis: Floats = rng.standard_normal((matrix.shape[1], width), np.float32)
    for _ in range(iterations):
        basis = _orthonormal(transposed @ (matrix @ basis))
    image = matrix @ basis
    energies, rotation = _falling(image.T @ image)
    return np.sqrt(energies[:rank]), basis @ rotation[:, :rank]


def _falling(gram: Floats) -> tuple[Floats, Floats]:
    values, vectors = np.linalg.eigh(gram)
    kept = np.flatnonzero(values > _NOISE * values[-1])[::-1]
    return values[kept].astype(np.float32), vectors[:, kept].astype(np.float32)


def _orthonormal(columns: Floats) -> Floats:
    """By the Gram matrix: several times as fast as QR, and exact enough in float64."""
    wide = columns.astype(np.float64)
    values, vectors = np.linalg.eigh(wide.T @ wide)
    kept = values > _NOISE**2 * values[-1]
    return np.asarray(columns @ (vectors[:, kept] / np.sqrt(values[kept])).astype(np.float32))
