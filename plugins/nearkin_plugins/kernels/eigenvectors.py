"""A sparse eigensolver: subspace iteration with Chebyshev filters (Zhou and Saad, 2007).

It moves a whole block of vectors, so unlike Lanczos it finds every copy of a repeated eigenvalue.
Graphs with several components, or with many leaves, are full of those. The method `laplacian`
uses it.
"""

import numpy as np
from scipy import linalg, sparse

from nearkin import Floats, Run

_TOLERANCE = 1e-4  # on |Mv − λv|
_MOST_ROUNDS = 30
_MOST_PRODUCTS = 40  # with the matrix in one round, which is the polynomial's degree
# The most that a filter amplifies a vector. More would drown the weaker ones in float32's rounding.
_GAIN = 1e4


def largest_eigenvectors(
    matrix: sparse.csr_array, count: int, known: sparse.csr_array, run: Run
) -> tuple[Floats, Floats, float]:
    """The `count` algebraically largest eigenvalues, their vectors, and the largest residual.

    Eigenvalues are in descending order. `matrix` is symmetric, with eigenvalues in [-1, 1]. The
    rows of `known` are orthonormal eigenvectors to leave out.
    """
    matrix = matrix.astype(np.float32)
    known = known.astype(np.float32)
    width = min(count + count // 4 + 16, known.shape[1] - known.shape[0])
    block = run.rng.standard_normal((matrix.shape[0], width), np.float32)
    for done in range(1, _MOST_ROUNDS + 1):
        for _ in range(2):  # the second pass removes what rounding left in the first
            block -= known.T @ (known @ block)
            block = np.ascontiguousarray(linalg.qr(block, mode="economic", check_finite=False)[0])
        # Rayleigh-Ritz: turn the block into the best eigenvectors that it spans, the largest first.
        image = matrix @ block
        values, rotation = (part[..., ::-1].copy() for part in np.linalg.eigh(block.T @ image))
        block = block @ rotation
        errors = image @ rotation[:, :count] - block[:, :count] * values[:count]
        residual = float(np.linalg.norm(errors, axis=0).max())
        run.progress("eigenvectors", done, 0, residual=residual)
        if residual < _TOLERANCE or done == _MOST_ROUNDS:
            break
        # The margin keeps the cut below the wanted values when the block ends amid equal ones.
        cut = min(values[-1], values[count - 1] - 0.01 * (1 - values[count - 1]))
        block = _filtered(matrix, block, max(float(cut), -0.9))
    return values[:count], block[:, :count], residual


def _filtered(matrix: sparse.csr_array, block: Floats, cut: float) -> Floats:
    """Multiply the block by a Chebyshev polynomial of the matrix.

    The polynomial damps the eigenvalues up to `cut`, and grows steeply above it.
    """
    centre = (cut - 1) / 2
    radius = (cut + 1) / 2
    steepness = np.arccosh(max((1 - centre) / radius, 1 + 1e-9))
    degree = int(min(np.arccosh(_GAIN) / steepness, _MOST_PRODUCTS))
    twice = (matrix - centre * sparse.eye_array(len(block), dtype=np.float32)) * (2 / radius)
    previous = block
    current = twice @ block / 2
    for _ in range(degree - 1):
        following = twice @ current
        following -= previous
        previous = current
        current = following
    return np.asarray(current)
