"""A ranker feature: the score that a second method gives each candidate.

A method is an embedding algorithm, such as ALS. When training chooses among several methods, it may
pass further ones on to the ranker, as `Embedding.others`.
"""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats
from nearkin.features.feature import Feature
from nearkin.query.candidate_set import CandidateSet
from nearkin.scoring.score import Score


@dataclass(frozen=True, eq=False)
class OtherScore(Feature):
    """The method's score for the user and each candidate, or 0 for a new item."""

    kind = "opinion"
    relative = True
    score: Score

    def compute(self, candidates: CandidateSet) -> Floats:
        trained = np.where(candidates.are_new, 0, candidates.items)
        scores = self.score.of(candidates.query.embedding.person, trained[None])
        return np.asarray(scores * ~candidates.are_new)
