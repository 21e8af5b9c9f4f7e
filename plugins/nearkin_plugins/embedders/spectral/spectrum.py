"""The costly part of `spectral`: the normalised matrix, its SVD and its item-to-item product."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from nearkin import Floats, Run, Scale
from nearkin_plugins.embedders.spectral.graph_stats import GraphStats
from nearkin_plugins.linear.svd import right_singular


@dataclass(frozen=True)
class Normalisation:
    """`N = Du^-user_damping R Di^-item_damping`, where R is each weight to `weight_power`."""

    user_damping: float = 0.4
    item_damping: float = 0.3
    weight_power: float = 0.0


@dataclass(frozen=True, eq=False)
class Spectrum:
    graph_stats: GraphStats
    normalisation: Normalisation
    matrix: sparse.csr_array  # this rank's rows of N
    degrees: Floats  # (items,): Di
    energies: Floats  # (rank,): N's squared singular values, falling
    vectors: Floats  # (items, rank): its right singular vectors
    neighbours: int  # entries kept in each row of `gram`
    threads: int

    @classmethod
    def of(
        cls,
        graph_stats: GraphStats,
        normalisation: Normalisation,
        rank: int,
        neighbours: int,
        run: Run,
        start: Floats | None = None,
    ) -> "Spectrum":
        """Normalise and factorise. `start`, an earlier fit's fold-in vectors, is overwritten."""
        matrix = graph_stats.graph.scaled(Scale(normalisation.weight_power))
        degrees = graph_stats.ranks.sum(matrix.T @ np.ones(matrix.shape[0], np.float32))
        mean = np.float32(degrees.sum(dtype=np.float64) / graph_stats.pairs)
        degrees, activity = (np.where(d > 0, d / mean, 1) for d in (degrees, matrix.sum(axis=1)))
        by_user = activity**-normalisation.user_damping / mean
        matrix.data *= by_user.repeat(np.diff(matrix.indptr))
        matrix.data *= (degrees**-normalisation.item_damping)[matrix.indices]
        if start is not None:
            start *= (degrees**normalisation.item_damping)[:, None]
        values, vectors = right_singular(matrix, rank, run, start)
        energies = values**2
        return cls(
            graph_stats, normalisation, matrix, degrees, energies, vectors, neighbours, run.threads
        )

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
