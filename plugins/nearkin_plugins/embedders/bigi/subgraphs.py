"""Samples the examples for BiGI's infomax loss, whose discriminator tells true edges from false.

It sees an edge through its enclosing subgraph: the items around its user, and the users around its
item. The negative examples come from a corrupted graph, with user-item pairs flipped at random.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from nearkin import Mask, Rows
from nearkin_plugins.neural.sampling import Batch, sample_rows


class Surroundings(NamedTuple):
    """Each node's nearby nodes on the other side of the graph, padded to (nodes, widest)."""

    rows: Rows
    present: Mask  # False where `rows` is padding


@dataclass(frozen=True, eq=False)
class Enclosure:
    """Finds the nodes within `hops` of an edge's ends. Beyond `most` of them, it samples."""

    by_user: sparse.csr_array
    by_item: sparse.csr_array
    hops: int
    most: int

    @classmethod
    def of(cls, links: sparse.csr_array, hops: int, most: int) -> Self:
        return cls(links, links.T.tocsr(), hops, most)

    def edges(self, count: int, rng: np.random.Generator) -> Batch:
        """Sample `count` edges uniformly, with replacement."""
        picks = rng.integers(self.by_user.nnz, size=count)
        user = np.searchsorted(self.by_user.indptr, picks, side="right") - 1
        return Batch(user, self.by_user.indices[picks])

    def around_users(self, users: Rows, rng: np.random.Generator) -> Surroundings:
        return self._surroundings(self.by_user, self.by_item, users, rng)

    def around_items(self, items: Rows, rng: np.random.Generator) -> Surroundings:
        return self._surroundings(self.by_item, self.by_user, items, rng)

    def _surroundings(
        self, out: sparse.csr_array, back: sparse.csr_array, nodes: Rows, rng: np.random.Generator
    ) -> Surroundings:
        reached = sample_rows(out, nodes, self.most, rng)
        for _ in range((self.hops - 1) // 2):  # the other side lies at odd distances
            peers = self._thinned(self._hop(reached, back, rng), rng)
            reached = self._thinned(reached + self._hop(peers, out, rng), rng)
        counts = np.diff(reached.indptr)
        present = np.arange(max(counts.max(), 1)) < counts[:, None]
        rows = np.zeros(present.shape, np.int64)
        rows[present] = reached.indices
        return Surroundings(rows, present)

    def _hop(
        self, frontier: sparse.csr_array, links: sparse.csr_array, rng: np.random.Generator
    ) -> sparse.csr_array:
        nodes = np.unique(frontier.indices)
        return frontier[:, nodes] @ sample_rows(links, nodes, self.most, rng)

    def _thinned(self, reached: sparse.csr_array, rng: np.random.Generator) -> sparse.csr_array:
        return sample_rows(reached, np.arange(reached.shape[0]), self.most, rng)


def corrupted(links: sparse.csr_array, chance: float, rng: np.random.Generator) -> sparse.csr_array:
    """`links xor Bernoulli(chance)`. Only the flips are drawn, not every user-item pair."""
    cells = links.shape[0] * links.shape[1]
    flips = rng.choice(cells, rng.binomial(cells, chance), replace=False, shuffle=False)
    user, item = (part.astype(links.indices.dtype) for part in np.divmod(flips, links.shape[1]))
    flipped = sparse.csr_array((np.ones(len(flips), bool), (user, item)), links.shape)
    result = links.astype(bool) != flipped
    return result if result.nnz else links  # a tiny graph can lose every edge
