"""A randomized SVD (Halko, Martinsson and Tropp, 2011) for large sparse matrices.

An "energy" here is a squared singular value, that is, an eigenvalue of `matrixᵀ matrix`. `rank` is
the number of singular vectors wanted, while `ranks` are the processes of a distributed training.
"""

import numpy as np
from scipy import sparse

from nearkin import Floats, Run
from nearkin_plugins.linear.dense import inner_products, multiply_by_triangle, times

_NOISE = 1e-6  # squared singular values below this share of the first are rounding error
# Two products in a row make the columns unequal by the square of the largest energy over the mean.
# Above this ratio float32 could lose the weak directions, so each product is orthonormalised.
_MOST_SPREAD = 100
_SAFE_RANGE = 1e6  # of an energy, whose fourth power float32 must then hold
_CHEBYSHEV_ROOTS = 0.146, 0.854  # of the quadratic that is flattest between 0 and 1
_WARM_STEPS = 3  # the most iterations that refine a warm start
_SETTLED = 0.005  # a warm start has converged when a step adds less than this share of energy
_PROBE_STEPS = 6  # power iterations that look for a direction that a warm start lacks
_MISSED = 1.3  # a warm start is dropped if it lacks a direction of this times its least energy
# The limit on a column's length over that of its part orthogonal to the earlier columns. Rounding
# error grows with the square of this ratio.
_MOST_CANCELLATION = 40
_POWER_STEPS = 4  # power iterations that estimate the largest energy
_ROWS_IN_CACHE = 64
_ROWS_IN_FLOAT64 = 8192


def right_singular(
    matrix: sparse.csr_array, rank: int, run: Run, start: Floats | None = None
) -> tuple[Floats, Floats]:
    """The leading singular values, descending, and right singular vectors: (columns, ≤ rank).

    Fewer are returned if the matrix has a lower rank. In a distributed run, each process passes its
    own rows of the matrix.

    `start` is a warm start: the singular vectors of a similar matrix, at any scale. Singular values
    lie so close together at the cut-off that a fresh search would keep different directions there.
    A warm start keeps the same directions, unless clearly stronger ones have appeared, and takes
    fewer steps.
    """
    from nearkin_plugins.linear.products import sparse_times

    matrix = matrix.astype(np.float32, copy=False)
    if matrix.shape[0] >= matrix.shape[1] or run.ranks.size > 1:
        energies, vectors = _leading(matrix, rank, run, start)
    else:  # the dense work is done on the shorter side
        transposed = matrix.T.tocsr()
        left_start = None if start is None else sparse_times(matrix, start, run.threads)
        energies, left = _leading(transposed, rank, run, left_start)
        vectors = sparse_times(transposed, left, run.threads)
        vectors /= np.sqrt(energies)
    return np.sqrt(energies), vectors


def _leading(
    matrix: sparse.csr_array, rank: int, run: Run, start: Floats | None
) -> tuple[Floats, Floats]:
    """The leading eigenpairs of `matrixᵀ matrix`."""
    from nearkin_plugins.linear.products import COLUMNS, gram_times

    refined = None if start is None else _refined(matrix, start, run)
    if refined is not None and not _misses_a_direction(matrix, *refined, run):
        return refined
    # Oversample: the subspace has more columns than are kept.
    width = rank + 16 + rank // 16
    ranks = run.ranks
    if matrix.shape[1] <= max(2 * width, 500):  # small enough to solve exactly
        return ranks.agreed(_top_eigenpairs(ranks.sum((matrix.T @ matrix).toarray()), rank))

    basis = _leading_subspace(matrix, width + -width % COLUMNS, run)
    gram = ranks.sum(inner_products(basis, gram_times(matrix, basis, run.threads), run.threads))
    energies, rotation = ranks.agreed(_top_eigenpairs(gram, rank))
    return energies, times(basis, rotation, run.threads)


def _leading_subspace(matrix: sparse.csr_array, width: int, run: Run) -> Floats:
    """Orthonormal columns that span about the leading eigenvectors, by subspace iteration.

    Two plain steps show where the unwanted energies end. Two more are shifted so as to damp just
    those, as a Chebyshev filter does, which gains far more than plain steps would.
    """
    small_steps = _needs_small_steps(matrix, run)
    basis: Floats = run.rng.random((matrix.shape[1], width), np.float32)
    basis -= np.float32(0.5)

    basis = _gram_times(matrix, basis, run)
    if small_steps:
        basis = _orthonormal(basis, run)
    basis = _gram_times(matrix, basis, run)
    basis = _orthonormal(basis, run)

    image = _gram_times(matrix, basis, run)
    unwanted = np.einsum("ij,ij->j", basis, image).min()  # the energies up to this
    low_root, high_root = _CHEBYSHEV_ROOTS
    basis = _shifted(image, basis, low_root * unwanted)
    if small_steps:
        basis = _orthonormal(basis, run)
    image = _gram_times(matrix, basis, run)
    basis = _shifted(image, basis, high_root * unwanted)
    return _orthonormal(basis, run)


def _gram_times(matrix: sparse.csr_array, basis: Floats, run: Run) -> Floats:
    """`matrixᵀ matrix basis`, with the rows of all ranks."""
    from nearkin_plugins.linear.products import gram_times

    return run.ranks.sum(gram_times(matrix, basis, run.threads))


def _shifted(image: Floats, basis: Floats, shift: float) -> Floats:
    """Overwrite `image` with `image - shift * basis`."""
    for start in range(0, len(image), _ROWS_IN_CACHE):
        rows = slice(start, start + _ROWS_IN_CACHE)
        image[rows] -= np.float32(shift) * basis[rows]
    return image


def _needs_small_steps(matrix: sparse.csr_array, run: Run) -> bool:
    """Whether two products in a row could lose directions in float32, or leave its range."""
    ranks = run.ranks
    direction: Floats = run.rng.random(matrix.shape[1], np.float32)
    for _ in range(_POWER_STEPS):
        direction /= np.linalg.norm(direction) + np.float32(1e-30)
        direction = ranks.sum(matrix.T @ (matrix @ direction))
    largest = float(np.linalg.norm(direction))
    mean = sum(ranks.gather(float(matrix.data @ matrix.data))) / matrix.shape[1]
    return ranks.agreed(largest > min(_MOST_SPREAD * mean, _SAFE_RANGE) or mean < 1 / _SAFE_RANGE)


def _refined(matrix: sparse.csr_array, start: Floats, run: Run) -> tuple[Floats, Floats] | None:
    """Refine a warm start, of nearly orthogonal columns, into eigenpairs.

    Returns None if a few steps do not converge, or if the columns lose rank.
    """
    ranks = run.ranks
    lengths = np.sqrt(np.einsum("ij,ij->j", start, start))
    if not lengths.all():
        return None
    basis = start / lengths
    image = _gram_times(matrix, basis, run)
    energy = np.einsum("ij,ij->j", basis, image).sum()
    for _ in range(_WARM_STEPS):
        image /= np.sqrt(np.einsum("ij,ij->j", image, image)) + np.float32(1e-30)
        del basis
        basis = _orthonormal(image, run)
        if basis.shape[1] < start.shape[1]:
            return None
        image = _gram_times(matrix, basis, run)
        gram = inner_products(basis, image, run.threads)
        if ranks.agreed(bool(gram.trace() < (1 + _SETTLED) * energy)):
            energies, rotation = ranks.agreed(_top_eigenpairs(gram, len(gram)))
            return energies, times(basis, rotation, run.threads)
        energy = gram.trace()
    return None


def _misses_a_direction(
    matrix: sparse.csr_array, energies: Floats, vectors: Floats, run: Run
) -> bool:
    """Whether a strong direction lies outside `vectors`, by power iteration on random probes.

    Refining a warm start never finds what is orthogonal to it, such as a new market's items.
    """
    from nearkin_plugins.linear.products import COLUMNS

    probes: Floats = run.rng.standard_normal((len(vectors), COLUMNS), np.float32)
    for _ in range(_PROBE_STEPS):
        probes -= vectors @ (vectors.T @ probes)
        probes /= np.linalg.norm(probes, axis=0) + np.float32(1e-30)
        image = _gram_times(matrix, probes, run)
        strongest = np.einsum("ij,ij->j", probes, image).max()
        probes = image
    return run.ranks.agreed(bool(strongest > _MISSED * energies[-1]))


def _top_eigenpairs(gram: Floats, rank: int) -> tuple[Floats, Floats]:
    """At most `rank` leading eigenpairs of `gram`, descending, without those of rounding error."""
    values, vectors = np.linalg.eigh(gram)
    kept = np.flatnonzero(values > _NOISE * values[-1])[::-1][:rank]
    return values[kept], vectors[:, kept]


def _orthonormal(columns: Floats, run: Run) -> Floats:
    """An orthonormal basis of `columns`, which may be overwritten.

    It works through the Gram matrix, which is several times as fast as QR. For columns that are far
    from parallel, float32 and a Cholesky factor are exact enough. Otherwise it uses an
    eigendecomposition in float64.
    """
    ranks = run.ranks
    own = np.array_split(columns, ranks.size)[ranks.rank]
    inverse = ranks.agreed(_inverse_factor(ranks.sum(inner_products(own, own, run.threads))))
    if inverse is not None:
        multiply_by_triangle(columns, inverse.T, run.threads)
        return columns

    gram = np.zeros((own.shape[1], own.shape[1]))
    for start in range(0, len(own), _ROWS_IN_FLOAT64):
        block = own[start : start + _ROWS_IN_FLOAT64].astype(np.float64)
        gram += block.T @ block
    values, vectors = ranks.agreed(np.linalg.eigh(ranks.sum(gram)))
    kept = values > _NOISE**2 * values[-1]
    return times(columns, vectors[:, kept] / np.sqrt(values[kept]), run.threads)


def _inverse_factor(gram: Floats) -> Floats | None:
    """The inverse of the lower Cholesky factor, or None if `gram` is too ill-conditioned."""
    from scipy.linalg import lapack

    lower, failure = lapack.spotrf(gram, lower=True)
    if failure:
        return None
    inverse: Floats = lapack.strtri(lower, lower=True)[0]
    cancellation = np.linalg.norm(inverse * np.sqrt(gram.diagonal()), axis=1).max()
    return inverse if cancellation < _MOST_CANCELLATION else None
