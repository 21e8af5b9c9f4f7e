"""A ranker feature: a candidate's similarity to the user's history, by the item embeddings."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.arrays import Floats
from nearkin.features.feature import Feature
from nearkin.kernels.vectors import mean_cosines
from nearkin.query.candidate_set import CandidateSet


@dataclass(frozen=True, eq=False)
class EmbeddingSimilarity(Feature):
    """The mean cosine to the history's items, for each view and each weighting of dimensions.

    A view is one way to weight the history's events: see `history_views`.
    """

    kind = "likeness"
    knows_new_items = True
    weights: Floats  # (ways, dim)

    @classmethod
    def fit(cls, keys: Floats) -> Self:
        """Three weightings of the dimensions: as is, equalized, and the top quarter equalized."""
        energies = np.einsum("ij,ij->j", keys, keys, dtype=np.float64) + 1e-30
        even = 1 / np.maximum(energies / energies.max(), 1e-12)
        strongest = energies >= np.quantile(energies, 0.75)
        return cls(np.array([np.ones(len(even)), even, even * strongest], np.float32))

    def compute(self, candidates: CandidateSet) -> Floats:
        keys, _ = candidates.vectors
        views = candidates.query.user.recent.views
        return mean_cosines(keys, views, self.weights).reshape(-1, len(candidates))
