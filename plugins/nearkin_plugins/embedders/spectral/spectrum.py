"""The costly part of the method: the normalised matrix, its SVD and its item-to-item product."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse

from nearkin import Floats, Graph, Scale
from nearkin_plugins.linear.svd import right_singular

_BLOCK_ENTRIES = 1 << 24


@dataclass(frozen=True)
class Normalisation:
    """`N = Du^-user_damping R Di^-item_damping`, where R is each weight to `weight_power`."""

    user_damping: float = 0.4
    item_damping: float = 0.3
    weight_power: float = 0.0


@dataclass(frozen=True, eq=False)
class Spectrum:
    graph: Graph
    normalisation: Normalisation
    matrix: sparse.csr_array  # N
    degrees: Floats  # (items,): Di
    energies: Floats  # (rank,): N's squared singular values, falling
    vectors: Floats  # (items, rank): its right singular vectors
    neighbours: int  # entries kept in each row of `gram`

    @classmethod
    def of(
        cls,
        graph: Graph,
        normalisation: Normalisation,
        rank: int,
        neighbours: int,
        rng: np.random.Generator,
    ) -> "Spectrum":
        matrix = graph.scaled(Scale(normalisation.weight_power))
        matrix.data /= matrix.data.mean()
        degrees = matrix.sum(axis=0)
        by_user = sparse.diags_array(matrix.sum(axis=1) ** -normalisation.user_damping)
        matrix = by_user @ matrix @ sparse.diags_array(degrees**-normalisation.item_damping)
        values, vectors = right_singular(matrix, rank, rng)
        return cls(graph, normalisation, matrix, degrees, values**2, vectors, neighbours)

    @property
    def damping(self) -> Floats:
        """(items,): `Di^-item_damping`."""
        return np.asarray(self.degrees**-self.normalisation.item_damping)

    @cached_property
    def gram(self) -> sparse.csr_array:
        """The strongest entries of each row of `NᵀN`, off the diagonal, over the second energy."""
        matrix = _without_heaviest_users(self.matrix)
        by_item = matrix.T.tocsr()
        work = np.cumsum(by_item.astype(bool) @ np.diff(matrix.indptr).astype(np.int64))
        edges = np.searchsorted(work, np.arange(_BLOCK_ENTRIES, work[-1], _BLOCK_ENTRIES))
        blocks = [
            _strongest(by_item[start:end] @ matrix, start, self.neighbours)
            for start, end in pairwise([0, *edges, len(work)])
        ]
        gram = sparse.vstack(blocks, format="csr")
        gram.data /= self.energies[:2][-1]
        return gram


def _without_heaviest_users(matrix: sparse.csr_array) -> sparse.csr_array:
    """A user of n items costs n² products and says little about any pair, so the cost is capped."""
    counts = np.diff(matrix.indptr).astype(np.int64)
    order = np.argsort(counts, kind="stable")
    affordable = np.cumsum(counts[order] ** 2) <= max(2e8, 60 * matrix.nnz)
    return matrix[np.sort(order[affordable])]


def _strongest(block: sparse.csr_array, first_row: int, count: int) -> sparse.csr_array:
    lengths = np.diff(block.indptr)
    block.data[block.indices == np.repeat(first_row + np.arange(len(lengths)), lengths)] = 0
    for row in np.flatnonzero(lengths > count):
        values = block.data[block.indptr[row] : block.indptr[row + 1]]
        values[np.argpartition(values, -count)[:-count]] = 0
    block.eliminate_zeros()
    return block.copy()  # frees what was cut
