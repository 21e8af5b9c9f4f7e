"""How much is happening to an item now."""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats
from nearkin.features.feature import Feature
from nearkin.kernels.features import count_features
from nearkin.query.candidate_set import CandidateSet

_ANY_ITEM = np.zeros(1, np.int64)


@dataclass(frozen=True, eq=False)
class LiveCounts(Feature):
    """Its share of the recent events at each half-life, whether that share rises, and its age."""

    kind = "live-counts"
    knows_new_items = True
    is_live = True

    def compute(self, candidates: CandidateSet) -> Floats:
        space = candidates.query.space
        user = candidates.query.user
        # The user's last item comes along, to tell how fresh and how popular they like theirs.
        last = user.recent.items[-1:] if len(user.recent.items) else _ANY_ITEM
        items = np.concatenate([candidates.items, last])
        shares = space.counters.shares(items, space.ties)
        ages = space.counters.ages(items, space.ties)
        return count_features(shares, ages, user.recent.seconds_ago, user.idle_seconds)
