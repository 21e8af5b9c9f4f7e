"""The costly part of `spectral`: the normalised matrix, its SVD and its item-to-item product.

A `Spectrum` holds these for one normalisation, and `filter.py` turns it into scores. `rank` is the
number of singular vectors, while `ranks` are the processes of a distributed training.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from nearkin import Floats, Run, Scale
from nearkin_plugins.embedders.spectral.graph_stats import GraphStats
from nearkin_plugins.linear.svd import right_singular


@dataclass(frozen=True)
class Normalisation:
    """`N = Du^-user_damping R Di^-item_damping`, where R is each weight to `weight_power`.

    R is users by items. `Du` and `Di` are the diagonal matrices of its row and column sums, the
    degrees, so damping makes busy users and popular items count less.
    """

    user_damping: float = 0.4
    item_damping: float = 0.3
    weight_power: float = 0.0


@dataclass(frozen=True, eq=False)
class Spectrum:
    graph_stats: GraphStats
    normalisation: Normalisation
    matrix: sparse.csr_array  # N, or in distributed training this process's rows of it
    degrees: Floats  # (items,): Di
    energies: Floats  # (rank,): N's squared singular values, falling
    vectors: Floats  # (items, rank): its right singular vectors
    neighbours: int  # entries kept in each row of `gram`
    threads: int

    @property
    def damping(self) -> Floats:
        """(items,): `Di^-item_damping`."""
        return np.asarray(self.degrees**-self.normalisation.item_damping)

    @cached_property
    def gram(self) -> sparse.csr_array:
        """The strongest entries of each row of `NᵀN`, off the diagonal, over the second energy."""
        from nearkin_plugins.linear.products import strongest_of_gram, without_heaviest_rows

        matrix = without_heaviest_rows(self.matrix)
        gram = strongest_of_gram(matrix, self.neighbours, self.threads, self.graph_stats.ranks)
        gram.data /= self.energies[:2][-1]
        return gram


@dataclass(frozen=True)
class Spectra:
    """Makes spectra of one graph. Each has the same seed, so that rivals compare fairly."""

    graph_stats: GraphStats
    neighbours: int
    seed: int
    run: Run

    def of(self, normalisation: Normalisation, rank: int, start: Floats | None = None) -> Spectrum:
        """Normalise and factorise. `start`, an earlier fit's fold-in vectors, is overwritten."""
        matrix, degrees = self._normalised(normalisation)
        if start is not None:
            start *= (degrees**normalisation.item_damping)[:, None]
        run = replace(self.run, rng=np.random.default_rng(self.seed))
        values, vectors = right_singular(matrix, rank, run, start)
        return Spectrum(
            graph_stats=self.graph_stats,
            normalisation=normalisation,
            matrix=matrix,
            degrees=degrees,
            energies=values**2,
            vectors=vectors,
            neighbours=self.neighbours,
            threads=run.threads,
        )

    def _normalised(self, normalisation: Normalisation) -> tuple[sparse.csr_array, Floats]:
        """N, and the items' degrees. Weights count as shares of the mean weight."""
        stats = self.graph_stats
        matrix = stats.graph.scaled(Scale(normalisation.weight_power))
        item_sums = stats.ranks.sum(matrix.T @ np.ones(matrix.shape[0], np.float32))
        user_sums = matrix.sum(axis=1)
        mean = np.float32(item_sums.sum(dtype=np.float64) / stats.pairs)
        item_degrees = np.where(item_sums > 0, item_sums / mean, 1)
        user_degrees = np.where(user_sums > 0, user_sums / mean, 1)
        by_user = user_degrees**-normalisation.user_damping / mean
        matrix.data *= by_user.repeat(np.diff(matrix.indptr))
        matrix.data *= (item_degrees**-normalisation.item_damping)[matrix.indices]
        return matrix, item_degrees
