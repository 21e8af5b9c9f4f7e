"""What people have lately taken after the user's items, and beside them."""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats
from nearkin.features.feature import Feature
from nearkin.kernels.activity import pair_features
from nearkin.query.candidate_set import CandidateSet

_FAINT = np.float32(0.003)  # a share below this is much like none


@dataclass(frozen=True, eq=False)
class LivePairs(Feature):
    """Under each view of a history: an item's share of the successors, and of the companions."""

    kind = "live-pairs"
    knows_new_items = True
    is_live = True

    def compute(self, candidates: CandidateSet) -> Floats:
        space = candidates.query.space
        recent = candidates.query.user.recent
        paired, shares = space.counters.pairs(recent.items, space.ties)
        width = len(candidates)
        features = pair_features(paired, shares, recent.views, candidates.columns, width)
        # To be missing from a row says more where the row rests on many people.
        evidence = shares[:, -1:].sum(axis=(1, 2))
        return np.concatenate(
            [np.log(features.reshape(-1, width) + _FAINT), evidence[:, None].repeat(width, axis=1)]
        )
