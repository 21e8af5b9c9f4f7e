"""A ranker feature for repeat purchases: how often the user has had each candidate.

It gives several counts, in which older events fade at different rates: see `repeat_counts`.
"""

from dataclasses import dataclass

from nearkin.arrays import Floats
from nearkin.features.feature import Feature
from nearkin.kernels.histories import repeat_counts
from nearkin.query.candidate_set import CandidateSet


@dataclass(frozen=True, eq=False)
class Repeats(Feature):
    """How often someone has had an item, with older events fading at several rates."""

    kind = "repeats"
    relative = True
    knows_new_items = True

    def compute(self, candidates: CandidateSet) -> Floats:
        history = candidates.query.user.history
        return repeat_counts(
            history.items,
            history.steps_ago,
            history.seconds_ago,
            history.has_times,
            history.types,
            history.type_count,
            candidates.columns,
            len(candidates),
        )
