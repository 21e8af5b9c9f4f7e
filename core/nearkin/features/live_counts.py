"""A ranker feature from the live counters: how popular, rising and fresh an item is right now.

The live counters (`activity/counters.py`) hold decayed counts of each item's events, which every
recorded event updates. The items in a request's own `history` were never recorded, so they are
added here.
"""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats
from nearkin.features.feature import Feature
from nearkin.kernels.features import count_features
from nearkin.query.candidate_set import CandidateSet

_ANY_ITEM = np.zeros(1, np.int64)  # stands in for the last item of a user who has none


@dataclass(frozen=True, eq=False)
class LiveCounts(Feature):
    """An item's share of recent events at each half-life, whether that is rising, and its age."""

    kind = "live-counts"
    knows_new_items = True
    is_live = True

    def compute(self, candidates: CandidateSet) -> Floats:
        space = candidates.query.space
        user = candidates.query.user
        # Include the user's last item, to tell how fresh and how popular they like items to be.
        last = user.recent.items[-1:] if len(user.recent.items) else _ANY_ITEM
        items = np.concatenate([candidates.items, last])
        shares = space.counters.shares(items, space.ties)
        ages = space.counters.ages(items, space.ties)
        if len(user.session):
            # In training, a user's own events are always among the counts.
            places = _places_of_uncounted(candidates)
            shares[:, places] += space.counters.shares_of_one_event[:, None]
            ages[0, places] += 1
        return count_features(shares, ages, user.recent.seconds_ago, user.idle_seconds)


def _places_of_uncounted(candidates: CandidateSet) -> list[int]:
    """The candidate positions of items that only the request's history has, so are uncounted.

    -1 stands for the user's last item, which follows the candidates.
    """
    user = candidates.query.user
    recent = user.recent.items.tolist()
    uncounted = set(user.session.tolist()).difference(recent[: -len(user.session)])
    places = [place for place in candidates.columns[list(uncounted)].tolist() if place >= 0]
    return [*places, -1] if recent[-1] in uncounted else places
