"""The plan: the method, options and ranker that tuning chose. Retraining reuses it.

A version stores its plan, so the next training can skip the search for hyperparameters.
`training/replanning.py` decides when a plan is too stale for that.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from nearkin.manifest import Quality
from nearkin.ranking.network import Network


@dataclass(frozen=True, eq=False)
class RankerPlan:
    """A fitted ranker's networks and its features' names. The features are refitted later."""

    features: tuple[str, ...]  # the names of those that the networks read, in order
    tables: tuple[str, ...]  # the names of the item-to-item tables among them
    network: Network
    cold_start: Network | None  # this and the next are as in `Ranker`
    follows_new_items: bool
    figures: Mapping[str, float]


@dataclass(frozen=True, eq=False)
class SearchRecord:
    """The data and settings that a plan was tuned on, so retraining can tell if it is stale."""

    made: str  # UTC
    settings: str  # a digest
    code: str  # a digest of the plugins
    traits: Mapping[str, str]  # digests of what the data has, such as its event types
    events: int
    end: float | None  # the latest time of an event
    measured_below: float  # users whose lot (a hash of the id) is below this were not tuned on
    quality: Quality
    is_whole: bool  # False if a method failed, and was left out


@dataclass(frozen=True, eq=False)
class Plan:
    method: str
    options: Mapping[str, Any]  # as resolved
    ranker: RankerPlan | None = None
    search: SearchRecord | None = None  # None if the data was too little to search on
