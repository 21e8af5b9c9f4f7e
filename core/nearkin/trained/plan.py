"""What tuning found. With it, a model can be built from a log without any search."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from nearkin.ranking.network import Network


@dataclass(frozen=True, eq=False)
class RankerPlan:
    """What outlasts the features that taught it, which are made again from all the data."""

    features: tuple[str, ...]  # the names of those that the networks read, in order
    tables: tuple[str, ...]  # the names of the item-to-item tables among them
    network: Network
    cold_start: Network | None
    follows_new_items: bool
    figures: Mapping[str, float]


@dataclass(frozen=True, eq=False)
class Plan:
    method: str
    options: Mapping[str, Any]  # as resolved
    ranker: RankerPlan | None = None
