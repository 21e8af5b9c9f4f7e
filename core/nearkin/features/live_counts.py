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
        user = candidates.query.user
        # The user's last item comes along, to tell how fresh and how popular they like theirs.
        items = np.append(candidates.items, user.recent.items[-1:] if len(user.recent.items) else 0)
        log_shares = np.log(space.counters.shares(items, space.ties) + np.float32(1e-6))
        rises = log_shares[:-2:2] - log_shares[2::2]
        ages = space.counters.ages(items, space.ties)
        log_ages = np.log1p(ages)
        # An item that was there during a user's earlier events may be one that they passed over.
        seconds_ago = user.recent.seconds_ago[::-1] + user.idle_seconds
        chances_to_see = np.log1p(seconds_ago.searchsorted(ages[2]))
        of_user = [math.log1p(user.idle_seconds), log_shares[2, -1], log_ages[1, -1]]
        rows = [log_shares, rises, log_ages, chances_to_see[None]]
        rows.append(np.repeat(of_user, len(items)).reshape(len(of_user), -1))
        return np.concatenate(rows, dtype=np.float32)[:, :-1]
