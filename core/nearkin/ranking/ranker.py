"""The ranker: the pipeline's second stage, which scores retrieved candidates by their features.

A small network gives each candidate a logit, and a softmax turns those into probabilities. The
logits of items that came after training are adjusted first: see `new_items.py`.
"""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.features.feature_set import FeatureSet
from nearkin.kernels.network import share_out, softmax
from nearkin.query.candidate_set import CandidateSet
from nearkin.ranking.network import Network
from nearkin.ranking.new_items import hold_back, judge_by_method, unfamiliar_places
from nearkin.scoring.part import Part


@dataclass(frozen=True, eq=False)
class Ranker(Part):
    kind = "ranker"
    features: FeatureSet
    network: Network
    cold_start: Network | None = None  # orders the new items of which `network` knows nothing
    follows_new_items: bool = False  # whether it has learned from new items' first events

    def probabilities(self, candidates: CandidateSet, features: Floats) -> Floats:
        """Each candidate's probability of being the user's next item. They sum to 1."""
        logits = self.network(features)
        if len(candidates.new_places):
            self._judge_new_items(candidates, features, logits)
        return softmax(logits)

    def _judge_new_items(self, candidates: CandidateSet, features: Floats, logits: Floats) -> None:
        """Overwrite the logits of the new items, of which the main network knows too little.

        An item's `shrinkage` is the weight of its users in its vector, and is 0 while none count.
        """
        match = candidates.query.space.match
        new = unfamiliar_places(candidates)
        shrinkage = match.shrinkage(candidates.items[new])
        if self.follows_new_items:
            unused = new[shrinkage == 0]
            self._order_cold(unused, features, logits)
            if match.from_text.regression is None:  # neither users nor text speak for them
                logits[unused] = logits.min()
        elif self.cold_start is not None:
            self._order_cold(new, features, logits)
            judge_by_method(candidates, new, logits, shrinkage)
        else:
            judge_by_method(candidates, new, logits, np.ones_like(shrinkage))
            hold_back(logits, new[shrinkage == 0])

    def _order_cold(self, places: Rows, features: Floats, logits: Floats) -> None:
        """Let the cold-start network redistribute these candidates' total probability."""
        if self.cold_start is not None and len(places):
            share_out(logits, places, self.cold_start(features.take(places, axis=1)))
