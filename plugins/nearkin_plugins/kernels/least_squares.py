"""One half-step of implicit ALS, by a few steps of conjugate gradients for each row.

The method `als` calls `solve_rows` in turn for the items and for the users. Each call improves one
side's vectors while the other side's are fixed.
"""

import numpy as np
from scipy import sparse

from nearkin import Floats, Rows
from nearkin_plugins.kernels.compiling import vectorised
from nearkin_plugins.kernels.threads import in_threads

_STEPS = 3  # of conjugate gradients, for each row
_ROWS_A_JOB = 2048  # that one thread takes at a time


def solve_rows(
    extra: sparse.csr_array, own: Floats, other: Floats, penalty: float, threads: int
) -> tuple[Floats, Floats]:
    """Move `own` towards the minimum of `Σ (1 + extra)(seen − own · other)² + penalty |own|²`.

    `own` and `other` are the two sides' factors. `extra` is the confidence above 1 of each observed
    pair, and `seen` is 1 for such a pair and 0 otherwise.

    Both factors are returned rotated so that `otherᵀ other` is diagonal. That changes no score, and
    makes the cost of a step linear in the dimension, not quadratic.
    """
    energies, turn = np.linalg.eigh(other.T @ other)
    own = own @ turn
    other = other @ turn
    diagonal = np.maximum(energies, 0) + np.float32(penalty)

    def solve(start: int) -> None:
        end = min(start + _ROWS_A_JOB, len(own))
        indptr = extra.indptr[start : end + 1].astype(np.int64)
        _solve(indptr, extra.indices, extra.data, own[start:end], other, diagonal)

    list(in_threads(solve, range(0, len(own), _ROWS_A_JOB), threads))
    return own, other


@vectorised
def _multiply(
    columns: Rows,
    extra: Floats,
    other: Floats,
    diagonal: Floats,
    x: Floats,
    seen: float,
    out: Floats,
) -> None:
    """`out = A x − seen · b`, where a row's normal equations are `A x = b`."""
    for d in range(len(x)):
        out[d] = diagonal[d] * x[d]
    for pair in range(len(columns)):
        column = columns[pair]
        dot = np.float32(0)
        for d in range(len(x)):
            dot += other[column, d] * x[d]
        pull = np.float32(extra[pair] * (dot - seen) - seen)
        for d in range(len(x)):
            out[d] += pull * other[column, d]


@vectorised
def _solve(
    indptr: Rows, indices: Rows, extra: Floats, own: Floats, other: Floats, diagonal: Floats
) -> None:
    """Update each row of `own` in place by conjugate gradients, preconditioned by `diagonal`."""
    dim = len(diagonal)
    work = np.zeros((3, dim), np.float32)
    gradient = work[0]
    direction = work[1]
    image = work[2]
    for row in range(len(own)):
        columns = indices[indptr[row] : indptr[row + 1]]
        extras = extra[indptr[row] : indptr[row + 1]]
        _multiply(columns, extras, other, diagonal, own[row], 1.0, gradient)
        size = np.float32(0)
        for step in range(_STEPS):
            before = size
            size = np.float32(0)
            curvature = np.float32(0)
            for d in range(dim):
                size += gradient[d] * gradient[d] / diagonal[d]
            if size < 1e-20:
                break
            carried = size / before if step else np.float32(0)
            for d in range(dim):
                direction[d] = carried * direction[d] - gradient[d] / diagonal[d]
            _multiply(columns, extras, other, diagonal, direction, 0.0, image)
            for d in range(dim):
                curvature += direction[d] * image[d]
            for d in range(dim):
                own[row, d] += size / curvature * direction[d]
                gradient[d] += size / curvature * image[d]
