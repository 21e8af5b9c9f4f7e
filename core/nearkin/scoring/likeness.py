"""How like an item is to a history, by the keys of the first stage."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.arrays import Floats
from nearkin.scoring.clue import Clue
from nearkin.scoring.pool import Pool

_GATHERED_CELLS = 1 << 17


@dataclass(frozen=True, eq=False)
class Likeness(Clue):
    """The mean cosine to each view of a history, with the dimensions weighed in several ways."""

    kind = "likeness"
    relative = False
    knows_new_items = True
    weights: Floats  # (ways, dim)

    @classmethod
    def of(cls, keys: Floats) -> Self:
        """As the dimensions are; all alike; and the strongest quarter of them alike."""
        energies = np.einsum("ij,ij->j", keys, keys, dtype=np.float64) + 1e-30
        even = 1 / np.maximum(energies / energies.max(), 1e-12)
        strongest = energies >= np.quantile(energies, 0.75)
        return cls(np.array([np.ones(len(even)), even, even * strongest], np.float32))

    def features(self, pool: Pool) -> Floats:
        (count, width), (ways, dim), recent = (
            pool.items.shape,
            self.weights.shape,
            pool.people.recent,
        )
        own, views = pool.keys_of(recent.events.items), len(recent.views)
        units = own[:, None] * (self._inverse_lengths(own)[..., None] * self.weights)
        queries = recent.pooled(units.reshape(len(own), -1)).reshape(count, views * ways, dim)
        cosines = np.empty((count, width, views, ways), np.float32)
        for top in range(0, count, step := max(_GATHERED_CELLS // (width * dim), 1)):
            some = slice(top, top + step)
            keys = pool.keys_of(pool.items[some])
            products = (keys @ queries[some].transpose(0, 2, 1)).reshape(-1, width, views, ways)
            np.multiply(products, self._inverse_lengths(keys)[:, :, None], out=cosines[some])
        return cosines.reshape(count, width, -1).transpose(0, 2, 1)

    def _inverse_lengths(self, keys: Floats) -> Floats:
        return np.asarray(1 / np.sqrt(np.square(keys) @ self.weights.T + np.float32(1e-20)))
