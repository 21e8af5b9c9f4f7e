"""A ranker feature: how close a candidate is to the few nearest items of the user's history.

A method's score averages over the history, and so blurs a user who has several tastes, or who
visits places in several towns. The nearest items tell whether a candidate fits any one of them.
"""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats
from nearkin.features.feature import Feature
from nearkin.query.candidate_set import CandidateSet

_FEW = 3


@dataclass(frozen=True, eq=False)
class NearestItems(Feature):
    """Of the cosines to the recent items: the highest, the mean of a few highest, and the spread.

    All three are 0 for a new item.
    """

    kind = "nearest-items"
    keys: Floats  # (trained items, dim): a second method's vectors

    def compute(self, candidates: CandidateSet) -> Floats:
        history = candidates.query.embedding.recent_rows
        history = history[history >= 0]
        if not len(history):
            return np.zeros((3, len(candidates)), np.float32)
        trained = np.where(candidates.are_new, 0, candidates.items)
        cosines = _unit(self.keys[trained]) @ _unit(self.keys[history]).T  # (candidates, history)
        cosines.sort(axis=1)
        values = [cosines[:, -1], cosines[:, -_FEW:].mean(axis=1), cosines.std(axis=1)]
        return np.array(values) * ~candidates.are_new


def _unit(vectors: Floats) -> Floats:
    lengths = np.sqrt(np.vecdot(vectors, vectors)) + np.float32(1e-30)
    return np.asarray(vectors / lengths[:, None])
