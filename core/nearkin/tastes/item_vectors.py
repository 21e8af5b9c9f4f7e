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

DIM = 64  # the length of a taste vector

# The subspace iteration.
_SPARE_DIMS = 16  # oversampling, so that the dimensions that are kept converge
_STEPS = 6  # from a random start
_WARM_STEPS = 3  # from an earlier version's vectors
_WARM_NOISE = 1e-3  # the length of the random part of a warm start's unit columns
_ROUNDING = 1e-6  # energies below this share of the largest are rounding error

# The directions are found on a sample of the users, and on the most popular items.
_SAMPLED_USERS = 50_000
_SAMPLED_PAIRS = 2_000_000
_FEWEST_SAMPLED_USERS = 4 * DIM
_SAMPLED_ITEMS = 100_000

_PAIRS_PER_BLOCK = 1 << 22
_USERS_PER_BLOCK = 1 << 17

# The weights of the directions.
_RANK_PER_DIRECTION = 8  # a small log yields one direction above the noise per this much rank
_FEW_DIRECTIONS = 8  # but at least this many, if its rank is twice that
_NOISE_SHARE = 0.95  # below 1, so that something is left where all energies are equal
# A power of 1 undoes the last pass over the users, which scales each direction by its energy. The
# rest evens the directions out, but not fully: a few strong ones must not drown among weak ones.
_WHITENING_POWER = 1.4


def fit_item_vectors(pairs: sparse.csr_array, popularity: Floats, start: Floats | None) -> Floats:
    """The (items, DIM) vectors, from the (users, items) matrix `pairs`.

    `start` has an earlier version's vectors, so that a retraining finds the same directions.
    """
    rng = np.random.default_rng(0)
    items = _ItemWeights.fit(popularity, users=pairs.shape[0])
    by_popularity = np.argsort(-popularity, kind="stable")
    common = np.sort(by_popularity[:_SAMPLED_ITEMS])
    sampled_pairs = pairs[_sampled_users(pairs, rng)]
    sample = _Residuals.of(sampled_pairs, items).of_items(common)
    directions = _weighted_directions(sample, None if start is None else start[common], rng)

    # One pass over all the users places the items that the sample lacks.
    vectors = np.zeros((len(popularity), DIM), np.float32)
    for block in user_blocks(pairs):
        residuals = _Residuals.of(pairs[block], items)
        by_user = residuals.of_items(common).times(directions)
        vectors[:, : directions.shape[1]] += residuals.transposed_times(by_user)
    vectors *= items.idf[:, None]
    vectors -= items.shares @ vectors  # so that picks at random by popularity sum to zero
    return vectors


def user_blocks(pairs: sparse.csr_array) -> Iterator[slice]:
    """Runs of users, each small enough to work on at once."""
    users = pairs.shape[0]
    starts_by_pairs = pairs.indptr.searchsorted(np.arange(0, pairs.nnz, _PAIRS_PER_BLOCK))
    starts_by_users = np.arange(0, users, _USERS_PER_BLOCK)
    every_start = np.union1d(starts_by_pairs, starts_by_users)
    starts = every_start[every_start < users].tolist()
    ends = [*starts[1:], users]
    return map(slice, starts, ends)


def as_ones(pairs: sparse.csr_array) -> sparse.csr_array:
    """The matrix with 1 in place of each stored value."""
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
        """The columns of these items, which are sorted."""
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
    affordable = max(_SAMPLED_PAIRS * users // pairs.nnz, _FEWEST_SAMPLED_USERS)
    count = min(affordable, _SAMPLED_USERS)
    return np.sort(rng.permutation(users)[:count])


def _weighted_directions(
    sample: _Residuals, start: Floats | None, rng: np.random.Generator
) -> Floats:
    """(items, at most DIM): the right singular vectors above the noise, each times its gain."""
    items = sample.pairs.shape[1]
    basis = rng.standard_normal((items, DIM + _SPARE_DIMS), np.float32)
    if start is not None:
        lengths = np.linalg.norm(start, axis=0)
        basis[:, :DIM] *= np.float32(_WARM_NOISE / np.sqrt(items))
        basis[:, :DIM] += start / np.maximum(lengths, np.float32(1e-20))
    steps = _STEPS if start is None else _WARM_STEPS
    energies, directions = _leading_directions(sample, basis, steps)
    gains = _gains(energies, rank=min(sample.pairs.shape))
    return directions[:, : len(gains)] * gains


def _leading_directions(matrix: _Residuals, basis: Floats, steps: int) -> tuple[Floats, Floats]:
    """Squared singular values, falling, and right singular vectors, by subspace iteration."""
    for _ in range(steps):
        _, by_user = _principal_axes(matrix.times(basis))
        energies, basis = _principal_axes(matrix.transposed_times(by_user))
    return energies, basis


def _principal_axes(columns: Floats) -> tuple[Floats, Floats]:
    """The columns' squared singular values, falling, and orthonormal columns of the same span."""
    precise = columns.astype(np.float64)
    energies, rotation = np.linalg.eigh(precise.T @ precise)  # rising
    negligible = _ROUNDING * energies.max(initial=_ROUNDING)
    kept = np.flatnonzero(energies > negligible)[::-1]
    whitening = rotation[:, kept] / np.sqrt(energies[kept])
    return energies[kept].astype(np.float32), columns @ whitening.astype(np.float32)


def _gains(energies: Floats, rank: int) -> Floats:
    """A weight for each direction whose energy is above the noise. It falls to 0 near the noise."""
    supported = max(rank // _RANK_PER_DIRECTION, _FEW_DIRECTIONS)
    first_of_noise = min(DIM, rank // 2, supported)
    noise = _NOISE_SHARE * energies[first_of_noise] if first_of_noise < len(energies) else 0
    leading = energies[:DIM]
    signal = leading[leading > noise]
    shrinkage = 1 - noise / signal
    whitening = (energies[:1] / signal) ** _WHITENING_POWER
    return np.asarray(shrinkage * whitening, np.float32)
