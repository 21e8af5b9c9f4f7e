"""How much is happening to an item now."""

import math
from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats
from nearkin.features.feature import Feature
from nearkin.query.candidate_set import CandidateSet


@dataclass(frozen=True, eq=False)
class LiveCounts(Feature):
    """Its share of the recent events at each half-life, whether that share rises, and its age."""

    kind = "live-counts"
    knows_new_items = True
    is_live = True

    def compute(self, candidates: CandidateSet) -> Floats:
        space = candidates.query.space
        shares = space.counters.shares(candidates.items, space.ties)
        log_shares = np.log(shares + np.float32(1e-6))
        rises = log_shares[:-2:2] - log_shares[2::2]
        ages = np.log1p(space.counters.ages(candidates.items, space.ties))
        idle = np.full((1, len(candidates)), math.log1p(candidates.query.user.idle_seconds))
        return np.concatenate([log_shares, rises, ages, idle], dtype=np.float32)
