"""Scores candidates by their features."""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats
from nearkin.features.feature_set import FeatureSet
from nearkin.query.candidate_set import CandidateSet
from nearkin.ranking.network import Network
from nearkin.ranking.new_items import held_back, judged_by_method, shared_out
from nearkin.scoring.part import Part

_LEAST_LOGIT = -40  # so that the tail can still lie below every candidate in float32


@dataclass(frozen=True, eq=False)
class Ranker(Part):
    kind = "ranker"
    features: FeatureSet
    network: Network
    cold_start: Network | None = None  # orders the new items of which `network` knows nothing
    follows_new_items: bool = False  # whether it has learned from new items' first events

    def probabilities(self, candidates: CandidateSet, features: Floats) -> Floats:
        """Each candidate's chance, among them all, of being the user's next."""
        logits = self.network(features)
        if np.count_nonzero(candidates.are_new):
            logits = self._with_new_items(candidates, features, logits)
        odds = np.exp(np.maximum(logits - logits.max(), _LEAST_LOGIT))
        return np.asarray(odds / odds.sum())

    def _with_new_items(self, candidates: CandidateSet, features: Floats, logits: Floats) -> Floats:
        match = candidates.query.space.match
        shrinkage = match.shrinkage(candidates.items)
        cold = candidates.are_new
        if self.follows_new_items:
            cold = cold & (shrinkage == 0)
        if self.cold_start is not None and cold.any():
            logits[cold] = shared_out(logits[cold], self.cold_start(features[:, cold]))
        if self.follows_new_items:
            if match.from_text.regression is None:  # neither users nor text speak for them
                logits[cold] = logits.min()
            return logits
        if self.cold_start is not None:
            return judged_by_method(candidates, logits, shrinkage)
        logits = judged_by_method(candidates, logits, np.ones_like(shrinkage))
        return held_back(logits, cold & (shrinkage == 0))
