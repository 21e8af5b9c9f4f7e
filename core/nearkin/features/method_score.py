"""A ranker feature: the score that the trained method, such as ALS, gives each candidate."""

from dataclasses import dataclass

from nearkin.arrays import Floats
from nearkin.features.feature import Feature
from nearkin.query.candidate_set import CandidateSet


@dataclass(frozen=True, eq=False)
class MethodScore(Feature):
    kind = "method-score"
    relative = True
    knows_new_items = True

    def compute(self, candidates: CandidateSet) -> Floats:
        return candidates.method_scores[None]
