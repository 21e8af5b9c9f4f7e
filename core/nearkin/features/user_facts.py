"""How much is known of the user, and whether the item is new."""

import math
from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats
from nearkin.features.feature import Feature
from nearkin.query.candidate_set import CandidateSet
from nearkin.query.user_state import Recency, UserState


@dataclass(frozen=True, eq=False)
class UserFacts(Feature):
    kind = "user-facts"

    def compute(self, candidates: CandidateSet) -> Floats:
        facts = _facts_of(candidates.query.user)
        values = np.empty((1 + len(facts), len(candidates)), np.float32)
        values[0] = candidates.are_new
        values[1:] = np.array(facts)[:, None]
        return values


def _facts_of(user: UserState) -> list[float]:
    history = user.history
    events = max(len(history.items), 1)
    facts = [
        math.log(events),
        math.log1p(history.steps_ago[0] if len(history.items) else 0),
        math.log1p(np.count_nonzero(user.recent.steps_ago == 0)),
        user.row < 0,
        user.has_changed,
        len(set(history.items.tolist())) / events,
    ]
    if history.has_times:
        facts.append(math.log1p(_last_pause(user.recent)))
        facts.append(math.log1p(user.idle_seconds if user.has_changed else 0))
    return facts


def _last_pause(recent: Recency) -> float:
    """The seconds between the last step and the one before."""
    before = recent.seconds_ago[recent.steps_ago == 1]
    return float(before[-1]) if len(before) else 0.0
