"""How like an item is to a history, by the keys of an embedding."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearkin.arrays import Floats
from nearkin.scoring.part import Sizes, checked_array
from nearkin.scoring.people import People
from nearkin.scoring.pool import Pool
from nearkin.scoring.recency import FADING, VIEWS
from nearkin.scoring.signal import Signal

_GATHERED_CELLS = 1 << 18


@dataclass(frozen=True, eq=False)
class Likeness(Signal):
    """The mean cosine to each view of a history, with the dimensions weighed in several ways."""

    kind = "likeness"
    relative, pull = False, 0.0
    keys: Floats  # (items, dim)
    weights: Floats  # (ways, dim)
    inverse_lengths: Floats  # (ways, items)

    @classmethod
    def of(cls, keys: Floats) -> Self:
        """As the dimensions are; all alike; and the strongest quarter of them alike."""
        energies = np.einsum("ij,ij->j", keys, keys, dtype=np.float64) + 1e-30
        even = 1 / np.maximum(energies / energies.max(), 1e-12)
        strongest = energies >= np.quantile(energies, 0.75)
        weights = np.array([np.ones(len(even)), even, even * strongest], np.float32)
        squares = np.array([np.einsum("ij,ij,j->i", keys, keys, way) for way in weights])
        return cls(keys, weights, np.maximum(squares, 1e-20) ** -0.5)

    def checked(self, sizes: Sizes) -> Self:
        return replace(self, keys=checked_array("keys", self.keys, sizes.items, None))

    def scores(self, people: People) -> Floats:
        return np.asarray(
            self._queries(people)[:, 0, FADING] @ self.keys.T * self.inverse_lengths[0]
        )

    def features(self, pool: Pool) -> Floats:
        (count, width), dim = pool.items.shape, self.keys.shape[1]
        queries = self._queries(pool.people).reshape(count, -1, dim)
        cosines = np.empty((*queries.shape[:2], width), np.float32)
        for top in range(0, count, step := max(_GATHERED_CELLS // (width * dim), 1)):
            some = slice(top, top + step)
            cosines[some] = queries[some] @ self.keys[pool.items[some]].transpose(0, 2, 1)
        cosines *= self.inverse_lengths[:, pool.items].transpose(1, 0, 2).repeat(VIEWS, axis=1)
        return cosines

    def _queries(self, people: People) -> Floats:
        """(people, ways, views, dim)"""
        recent, (ways, dim) = people.recent, self.weights.shape
        units = self.inverse_lengths[:, None, recent.events.items] * recent.views
        pooled = recent.matrix(units.reshape(ways * VIEWS, -1), len(self.keys)) @ self.keys
        pooled = pooled.reshape(ways, VIEWS, len(people), dim).transpose(2, 0, 1, 3)
        return np.asarray(pooled * self.weights[:, None])
