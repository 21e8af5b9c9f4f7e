"""How like an item is to a history, by the method's item vectors."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.arrays import Floats
from nearkin.features.feature import Feature
from nearkin.query.candidate_set import CandidateSet


@dataclass(frozen=True, eq=False)
class EmbeddingSimilarity(Feature):
    """The mean cosine to each view of a history, with the dimensions weighed in several ways."""

    kind = "likeness"
    knows_new_items = True
    weights: Floats  # (ways, dim)

    @classmethod
    def fit(cls, keys: Floats) -> Self:
        """As the dimensions are; all alike; and the strongest quarter of them alike."""
        energies = np.einsum("ij,ij->j", keys, keys, dtype=np.float64) + 1e-30
        even = 1 / np.maximum(energies / energies.max(), 1e-12)
        strongest = energies >= np.quantile(energies, 0.75)
        return cls(np.array([np.ones(len(even)), even, even * strongest], np.float32))

    def compute(self, candidates: CandidateSet) -> Floats:
        recent = candidates.query.user.recent
        events = len(recent.items)
        both = np.concatenate([recent.items, candidates.items])
        keys, _ = candidates.query.space.match.vectors(both)
        inverse_lengths = 1 / np.sqrt(self.weights @ np.square(keys).T + np.float32(1e-20))

        event_weights = recent.views[:, None] * inverse_lengths[:, :events]  # (views, ways, events)
        views, ways, _ = event_weights.shape
        means = event_weights.reshape(views * ways, events) @ keys[:events]
        means = means.reshape(views, ways, -1) * self.weights
        products = means.reshape(views * ways, -1) @ keys[events:].T
        cosines = products.reshape(views, ways, -1) * inverse_lengths[:, events:]
        return np.asarray(cosines.reshape(views * ways, -1))
