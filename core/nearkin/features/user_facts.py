"""A ranker feature: the length and recency of the user's history, and whether the item is new.

A "step" is all of a user's events at one moment: a click, or the items of one purchase.
"""

import math
from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats
from nearkin.features.feature import Feature
from nearkin.kernels.histories import last_step
from nearkin.query.candidate_set import CandidateSet
from nearkin.query.user_state import UserState


@dataclass(frozen=True, eq=False)
class UserFacts(Feature):
    kind = "user-facts"

    def compute(self, candidates: CandidateSet) -> Floats:
        facts = np.array([0, *_facts_of(candidates.query.user)], np.float32)
        values = facts[:, None].repeat(len(candidates.items), axis=1)
        values[0] = candidates.are_new
        return values


def _facts_of(user: UserState) -> list[float]:
    """The numbers that are the same for every candidate. Counts and durations are logs."""
    history = user.history
    events = max(len(history.items), 1)
    steps = history.steps_ago.item(0) if len(history.items) else 0
    last_step_size, last_pause = last_step(user.recent.steps_ago, user.recent.seconds_ago)
    facts = [
        math.log(events),
        math.log1p(steps),
        math.log1p(last_step_size),
        user.row < 0,  # training did not know them
        user.has_changed,
        len(user.scored.summed.items) / events,  # the share of events that are no repeats
    ]
    if history.has_times:
        facts.append(math.log1p(last_pause))
        facts.append(math.log1p(user.idle_seconds if user.has_changed else 0))
    return facts
