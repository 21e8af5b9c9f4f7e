"""A ranker feature: how much more users with the same attributes take an item than everyone."""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats
from nearkin.features.feature import Feature
from nearkin.query.candidate_set import CandidateSet


@dataclass(frozen=True, eq=False)
class AttributeLift(Feature):
    """The log of the lift: 0 for a user without attributes."""

    kind = "user-attribute-lift"

    def compute(self, candidates: CandidateSet) -> Floats:
        profile = candidates.query.user.profile
        if profile is None:
            return np.zeros((1, len(candidates)), np.float32)
        return np.log(profile.lifts(candidates.items))[None]
