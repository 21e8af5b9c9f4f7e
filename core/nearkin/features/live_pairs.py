"""A ranker feature from the live counters: what recently followed or co-occurred with a history.

The counters, which every recorded event updates, keep two rows for each item. Its "successors" are
the items that users took soon after it, and its "companions" are those taken near it in either
order. A "view" is one weighting of the user's latest events, such as all alike or only the last.
"""

from dataclasses import dataclass

from nearkin.arrays import Floats
from nearkin.features.feature import Feature
from nearkin.kernels.features import pair_features
from nearkin.query.candidate_set import CandidateSet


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
        return pair_features(paired, shares, recent.views, candidates.columns, len(candidates))
