"""How like an item's text is to those of a history, by a pretrained text encoder."""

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

_DIMENSIONS = 64  # those in which the catalogue's vectors vary most
_BLOCK = 5000  # items


@dataclass(frozen=True, eq=False)
class MeaningSimilarity(Feature):
    """It gives what `TextSimilarity` does, from the cosines of the encoder's vectors."""

    kind = "meaning"
    knows_new_items = True
    centre: Floats
    axes: Floats  # (the encoder's dimensions, its own)
    vectors: Floats  # of the trained items and the unsold ones; of length 1, or zero

    @classmethod
    def fit(cls, graph: Graph) -> Self:
        given = graph.catalog.text_vectors
        assert given is not None
        sample = given[:: len(given) // _BLOCK + 1].astype(np.float32)
        centre = sample.mean(axis=0)
        _, _, directions = np.linalg.svd(sample - centre, full_matrices=False)
        axes = np.ascontiguousarray(directions[:_DIMENSIONS].T)
        blocks = np.array_split(given, len(given) // _BLOCK + 1)
        reduced = np.vstack([_reduced(block, centre, axes) for block in blocks])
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
        vectors = self.vectors.take(items, axis=0, mode="clip")
        vectors[items >= len(self.vectors)] = 0
        if space.text_vectors is not None:
            places, upserted = space.text_vectors.upserted_among(items)
            vectors[places] = _reduced(upserted, self.centre, self.axes)
        return vectors


def _reduced(vectors: Floats, centre: Floats, axes: Floats) -> Floats:
    has_text = vectors.any(axis=1, keepdims=True)
    return np.asarray(unit((vectors - centre) @ axes) * has_text, np.float32)
