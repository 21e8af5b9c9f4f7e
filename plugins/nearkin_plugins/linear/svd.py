"""A randomized SVD (Halko, Martinsson and Tropp, 2011) for large sparse matrices."""

import numpy as np
from scipy import sparse

from nearkin import Floats, Ranks, Run

_NOISE = 1e-6  # squared singular values below this share of the first are rounding error
_STEPS = 5


def right_singular(matrix: sparse.csr_array, rank: int, run: Run) -> tuple[Floats, Floats]:
    """The leading singular values, falling, and right singular vectors: (columns, at most rank).

    Fewer come back where the matrix has a lower rank. Each of the run's ranks gives its own rows.
    """
    matrix = matrix.astype(np.float32, copy=False)
    if matrix.shape[0] >= matrix.shape[1] or run.ranks.size > 1:
        energies, vectors = _leading(matrix, rank, run)
    else:  # the dense work is done on the shorter side
        transposed = matrix.T.tocsr()
        energies, left = _leading(transposed, rank, run)
        vectors = transposed @ (left / np.sqrt(energies))
    return np.sqrt(energies), vectors


def _leading(matrix: sparse.csr_array, rank: int, run: Run) -> tuple[Floats, Floats]:
    """The leading eigenpairs of `matrixᵀ matrix`, by subspace iteration."""
    width, ranks = rank + 16 + rank // 16, run.ranks
    if matrix.shape[1] <= max(2 * width, 500):  # small enough to solve exactly
        return ranks.agreed(_falling(ranks.sum((matrix.T @ matrix).toarray()), rank))
    from nearkin_plugins.linear.products import COLUMNS, gram_times

    width += -width % COLUMNS
    basis: Floats = run.rng.standard_normal((matrix.shape[1], width), np.float32)
    shift = 0.0
    for step in range(_STEPS):
        # Centring the unwanted eigenvalues on zero about halves the steps.
        image = ranks.sum(gram_times(matrix, basis, run.threads))
        image -= np.multiply(basis, np.float32(shift), out=basis)
        whitening, least = _whitening(image, ranks)
        basis = np.matmul(image, whitening, out=basis[:, : whitening.shape[1]])
        shift = max(shift, (least + shift) / 2) if step else 0.0
    gram = ranks.sum(basis.T @ gram_times(matrix, basis, run.threads))
    energies, rotation = ranks.agreed(_falling(gram, rank))
    return energies, basis @ rotation


def _falling(gram: Floats, rank: int) -> tuple[Floats, Floats]:
    values, vectors = np.linalg.eigh(gram)
    kept = np.flatnonzero(values > _NOISE * values[-1])[::-1][:rank]
    return values[kept], vectors[:, kept]


def _whitening(columns: Floats, ranks: Ranks) -> tuple[Floats, float]:
    """What makes the columns orthonormal, and their least singular value.

    By the Gram matrix, which is several times as fast as QR, and exact enough in float64.
    """
    own = np.array_split(columns, ranks.size)[ranks.rank]
    parts = (own[row : row + 8192].astype(np.float64) for row in range(0, len(own), 8192))
    gram = ranks.sum(sum((part.T @ part for part in parts), np.zeros((own.shape[1],) * 2)))
    values, vectors = ranks.agreed(np.linalg.eigh(gram))
    kept = values > _NOISE**2 * values[-1]
    lengths = np.sqrt(values[kept])
    return (vectors[:, kept] / lengths).astype(np.float32), float(lengths[0])
