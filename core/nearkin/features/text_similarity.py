"""How like an item's text is to those of a history."""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats
from nearkin.features.feature import Feature
from nearkin.kernels.texts import text_cosines
from nearkin.query.candidate_set import CandidateSet


@dataclass(frozen=True, eq=False)
class TextSimilarity(Feature):
    """Under each view of a history: the mean cosine, and two power means that stress the best."""

    kind = "wording"
    knows_new_items = True

    def compute(self, candidates: CandidateSet) -> Floats:
        texts = candidates.query.space.texts
        assert texts is not None
        recent = candidates.query.user.recent
        history = texts.entries(recent.items)
        cosines = text_cosines(*history, *texts.entries(candidates.items), texts.width).T
        squares = cosines * cosines
        means = np.empty((len(recent.views), 3, len(candidates)), np.float32)
        means[:, 0] = recent.views @ cosines
        means[:, 1] = np.sqrt(recent.views @ squares)
        means[:, 2] = (recent.views @ (squares * squares * squares)) ** np.float32(1 / 6)
        return means.reshape(-1, len(candidates))
