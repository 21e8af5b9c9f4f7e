"""Ranker features: how much more an item is taken in the request's context than overall.

A context is a value for each of some columns of the log, such as a country or a device. An item's
lift is its share of the events under that value, over its share of all events.
"""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats
from nearkin.features.feature import Feature
from nearkin.query.candidate_set import CandidateSet


@dataclass(frozen=True, eq=False)
class LiveContextLifts(Feature):
    """For each column, the log of the lift among the recent events."""

    kind = "live-context-lifts"
    knows_new_items = True
    is_live = True

    def compute(self, candidates: CandidateSet) -> Floats:
        space = candidates.query.space
        codes = candidates.query.context.live_codes
        return np.log(space.counters.context_lifts(candidates.items, space.ties, codes))


@dataclass(frozen=True, eq=False)
class StoredContextLifts(Feature):
    """For each column, the log of the lift in all the data of the training."""

    kind = "stored-context-lifts"

    def compute(self, candidates: CandidateSet) -> Floats:
        return np.log(candidates.query.context.stored_lifts(candidates.items))
