"""Products of tall dense matrices, computed by blocks of rows in a thread pool.

The pool's threads sleep while they wait. BLAS's own threads spin, which on a busy machine costs
several times the product itself. The blocks do not depend on the number of threads, so results do
not either.
"""

import numpy as np

from nearkin import Floats
from nearkin_plugins.kernels.threads import in_threads

_ROWS = 4096  # in a block, which is one thread's job
_PANEL = 192  # columns multiplied at a time, so that the unneeded half of a triangle is skipped


def inner_products(left: Floats, right: Floats, threads: int) -> Floats:
    """`leftᵀ right`, which must be symmetric: only its lower triangle is computed."""
    width = left.shape[1]

    def lower_half(rows: slice) -> Floats:
        half = np.zeros((width, width), np.float32)
        for start in range(0, width, _PANEL):
            end = start + _PANEL
            half[start:end, :end] = left[rows, start:end].T @ right[rows, :end]
        return half

    nothing = np.zeros((width, width), np.float32)
    total = sum(in_threads(lower_half, _blocks(left), threads), nothing)
    return np.tril(total) + np.tril(total, -1).T


def times(tall: Floats, factor: Floats, threads: int) -> Floats:
    """`tall @ factor`"""
    product = np.empty((len(tall), factor.shape[1]), np.float32)
    factor = np.ascontiguousarray(factor, np.float32)

    def multiply(rows: slice) -> None:
        np.matmul(tall[rows], factor, out=product[rows])

    list(in_threads(multiply, _blocks(tall), threads))
    return product


def multiply_by_triangle(tall: Floats, upper: Floats, threads: int) -> None:
    """Overwrite `tall` with `tall @ upper`, where `upper` is upper triangular."""

    def multiply(rows: slice) -> None:
        for start in reversed(range(0, len(upper), _PANEL)):
            end = start + _PANEL
            tall[rows, start:end] = tall[rows, :end] @ upper[:end, start:end]

    list(in_threads(multiply, _blocks(tall), threads))


def _blocks(tall: Floats) -> list[slice]:
    return [slice(start, start + _ROWS) for start in range(0, len(tall), _ROWS)]
