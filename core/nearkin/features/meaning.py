"""A ranker feature: how close a candidate's text is in meaning to the texts of a user's history.

The vectors come from a pretrained text encoder. PCA shortens them, to keep the feature fast.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.data.graph import Graph
from nearkin.data.terms import unit
from nearkin.features.feature import Feature
from nearkin.kernels.texts import power_means
from nearkin.query.candidate_set import CandidateSet
from nearkin.query.item_space import ItemSpace

_DIMENSIONS = 64  # the principal components that are kept
_BLOCK = 5000  # the most items that the PCA is fitted on, or that are projected at once


@dataclass(frozen=True, eq=False)
class MeaningSimilarity(Feature):
    """The same summaries as `TextSimilarity`, but of the cosines of the encoder's vectors."""

    kind = "meaning"
    knows_new_items = True
    centre: Floats  # the mean of the encoder's vectors
    axes: Floats  # (the encoder's dimensions, principal components)
    vectors: Floats  # projected, also for items without events; of length 1, or zero

    @classmethod
    def fit(cls, graph: Graph) -> Self:
        given = graph.catalog.text_vectors
        assert given is not None
        sample = given[:: len(given) // _BLOCK + 1].astype(np.float32)
        centre = sample.mean(axis=0)
        _, _, directions = np.linalg.svd(sample - centre, full_matrices=False)
        axes = np.ascontiguousarray(directions[:_DIMENSIONS].T)
        blocks = np.array_split(given, len(given) // _BLOCK + 1)
        reduced = np.vstack([_projected(block, centre, axes) for block in blocks])
        places = graph.catalog.items.rows(graph.sold_and_unsold)
        return cls(centre, axes, reduced[places] * (places >= 0)[:, None])

    def compute(self, candidates: CandidateSet) -> Floats:
        recent = candidates.query.user.recent
        vectors = self._vectors_of(candidates.query.space, candidates.with_history)
        history, items = np.split(vectors, [len(recent.items)])
        return power_means(np.maximum(history @ items.T, 0), recent.views)

    def cosines(self, space: ItemSpace, seeds: Rows) -> Floats:
        """Each item's mean cosine to the seeds, or 0 where that is negative."""
        direction = self._vectors_of(space, seeds).mean(axis=0)
        cosines = np.zeros(space.size, np.float32)
        cosines[: len(self.vectors)] = self.vectors @ direction
        if space.text_vectors is not None:
            upserted = space.text_vectors.upserted_items
            cosines[upserted] = self._vectors_of(space, upserted) @ direction
        return np.maximum(cosines, 0)

    def _vectors_of(self, space: ItemSpace, items: Rows) -> Floats:
        """Each item's upserted vector if it has one, else its stored vector, else zeros."""
        vectors = self.vectors.take(items, axis=0, mode="clip")
        vectors[items >= len(self.vectors)] = 0
        if space.text_vectors is not None:
            places, upserted = space.text_vectors.upserted_among(items)
            vectors[places] = _projected(upserted, self.centre, self.axes)
        return vectors


def _projected(vectors: Floats, centre: Floats, axes: Floats) -> Floats:
    """Project onto the principal components, at unit length. An item without text stays zero."""
    has_text = vectors.any(axis=1, keepdims=True)
    return np.asarray(unit((vectors - centre) @ axes) * has_text, np.float32)
