"""Fits the item vectors of `Tastes`: their sum over a user's items points to the user's taste.

They come from a truncated SVD of the users' TF-IDF rows, each minus the row expected from as many
picks at random by popularity. So the sum for a user without preferences is zero, however many
items they have. An "energy" is a squared singular value.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from nearkin.arrays import Floats, Rows

DIM = 64
_SPARE_DIMS = 16  # oversampling, so that the dimensions that are kept converge
_STEPS = 6
_WARM_STEPS = 3
_SAMPLED_USERS = 50_000
_SAMPLED_PAIRS = 2_000_000
_SAMPLED_ITEMS = 100_000
_PAIRS_A_BLOCK = 1 << 22
_USERS_A_BLOCK = 1 << 17
_ROUNDING = 1e-6  # energies below this share of the largest are rounding error
_RANK_A_DIRECTION = 8  # a small log yields one direction above the noise per this much rank
_FEW_DIRECTIONS = 8
_NOISE_SHARE = 0.95  # below 1, so that something is left where all energies are equal


def fit_item_vectors(pairs: sparse.csr_array, popularity: Floats, start: Floats | None) -> Floats:
    """(items, DIM). `start` warm-starts the iteration, so a retrain finds the same directions."""
    rng = np.random.default_rng(0)
    items = _ItemWeights.fit(popularity, users=pairs.shape[0])
    common = np.sort(np.argsort(-popularity, kind="stable")[:_SAMPLED_ITEMS])
    sample = _Residuals.of(pairs[_sampled_users(pairs, rng)], items).of_items(common)

    basis = rng.standard_normal((len(common), DIM + _SPARE_DIMS), np.float32)
    if start is not None:
        lengths = np.linalg.norm(start[common], axis=0)
        basis[:, :DIM] *= np.float32(1e-3 / np.sqrt(len(common)))
        basis[:, :DIM] += start[common] / np.maximum(lengths, np.float32(1e-20))
    steps = _STEPS if start is None else _WARM_STEPS
    energies, directions = _leading_directions(sample, basis, steps)
    gains = _gains(energies, rank=min(sample.pairs.shape))
    directions = directions[:, : len(gains)] * gains

    # One pass over all the users places the items that the sample lacks.
    vectors = np.zeros((len(popularity), DIM), np.float32)
    for block in user_blocks(pairs):
        residuals = _Residuals.of(pairs[block], items)
        by_user = residuals.of_items(common).times(directions)
        vectors[:, : len(gains)] += residuals.transposed_times(by_user)
    vectors *= items.idf[:, None]
    vectors -= items.shares @ vectors
    return vectors


def user_blocks(pairs: sparse.csr_array) -> Iterator[slice]:
    """Runs of users, each small enough to work on at once."""
    by_pairs = pairs.indptr.searchsorted(np.arange(0, pairs.nnz, _PAIRS_A_BLOCK))
    starts = np.union1d(by_pairs, np.arange(0, pairs.shape[0], _USERS_A_BLOCK))
    starts = starts[starts < pairs.shape[0]].tolist()
    return map(slice, starts, [*starts[1:], pairs.shape[0]])


def as_ones(pairs: sparse.csr_array) -> sparse.csr_array:
    ones = np.ones(pairs.nnz, np.float32)
    return sparse.csr_array((ones, pairs.indices, pairs.indptr), pairs.shape)


@dataclass(frozen=True, eq=False)
class _ItemWeights:
    idf: Floats
    shares: Floats  # each item's share of all user and item pairs

    @classmethod
    def fit(cls, popularity: Floats, users: int) -> Self:
        idf = np.log((users + 1) / np.maximum(popularity, 1))
        shares = popularity / popularity.sum(dtype=np.float64)
        return cls(idf.astype(np.float32), shares.astype(np.float32))


@dataclass(frozen=True, eq=False)
class _Residuals:
    """The matrix `(pairs - counts * shares) * idf / sqrt(counts)`, which is too dense to hold."""

    pairs: sparse.csr_array  # of ones
    counts: Floats  # (users, 1): how many items each has
    items: _ItemWeights

    @classmethod
    def of(cls, pairs: sparse.csr_array, items: _ItemWeights) -> Self:
        counts = np.maximum(np.diff(pairs.indptr), 1).astype(np.float32)
        return cls(as_ones(pairs), counts[:, None], items)

    def of_items(self, items: Rows) -> Self:
        if len(items) == self.pairs.shape[1]:
            return self
        weights = _ItemWeights(self.items.idf[items], self.items.shares[items])
        return type(self)(self.pairs[:, items], self.counts, weights)

    def times(self, by_item: Floats) -> Floats:
        weighted = by_item * self.items.idf[:, None]
        sums = self.pairs @ weighted
        sums -= self.counts * (self.items.shares @ weighted)
        sums /= np.sqrt(self.counts)
        return np.asarray(sums)

    def transposed_times(self, by_user: Floats) -> Floats:
        weighted = by_user / np.sqrt(self.counts)
        sums = self.pairs.T @ weighted
        sums -= np.outer(self.items.shares, self.counts[:, 0] @ weighted)
        sums *= self.items.idf[:, None]
        return np.asarray(sums)


def _sampled_users(pairs: sparse.csr_array, rng: np.random.Generator) -> Rows:
    users = pairs.shape[0]
    affordable = max(_SAMPLED_PAIRS * users // pairs.nnz, 4 * DIM)
    return np.sort(rng.permutation(users)[: min(affordable, _SAMPLED_USERS)])


def _leading_directions(matrix: _Residuals, basis: Floats, steps: int) -> tuple[Floats, Floats]:
    """Squared singular values, falling, and right singular vectors, by subspace iteration."""
    for _ in range(steps):
        _, by_user = _principal_axes(matrix.times(basis))
        energies, basis = _principal_axes(matrix.transposed_times(by_user))
    return energies, basis


def _principal_axes(columns: Floats) -> tuple[Floats, Floats]:
    """The columns' squared singular values, falling, and orthonormal columns of the same span."""
    wide = columns.astype(np.float64)
    energies, rotation = np.linalg.eigh(wide.T @ wide)
    kept = np.flatnonzero(energies > _ROUNDING * energies.max(initial=_ROUNDING))[::-1]
    whitening = rotation[:, kept] / np.sqrt(energies[kept])
    return energies[kept].astype(np.float32), columns @ whitening.astype(np.float32)


def _gains(energies: Floats, rank: int) -> Floats:
    """The weights of the directions that stand out of the noise. They fade as they near it.

    One power of the energy undoes the pass over all the users. The rest evens the directions out,
    but not fully: a few strong ones must not drown among many weak ones.
    """
    first_of_noise = min(DIM, rank // 2, max(rank // _RANK_A_DIRECTION, _FEW_DIRECTIONS))
    noise = _NOISE_SHARE * energies[first_of_noise] if first_of_noise < len(energies) else 0
    signal = energies[:DIM][energies[:DIM] > noise]
    return np.asarray((1 - noise / signal) * (energies[:1] / signal) ** 1.4, np.float32)
