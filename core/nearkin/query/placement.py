"""A placement: the settings and the rules of one named place on a page.

A placement, such as a home page's carousel, says which kind of list (shelf) to show there, and
which items to pin, promote or boost. These types are plain data: `placements/parsing.py` reads them
from TOML, and `pipeline/placing.py` applies them to a request.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

FOR_YOU = "for-you"  # the shelf that a request gets if it names none

# Conditions on items' attributes as the user wrote them, such as `brand=Acme`.
# An item must meet them all.
Conditions = tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class PlacementRule:
    """What all rules share: a label, a period, and the contexts in which the rule applies."""

    label: str  # what `explain` calls it
    start: float = -math.inf  # seconds since 1970
    end: float = math.inf  # the first moment after it
    # For each context column, the values for which the rule applies. Both are normalized.
    when: Mapping[str, frozenset[str]] = field(default_factory=dict, hash=False)

    def runs_at(self, time: float) -> bool:
        return self.start <= time < self.end

    def applies_in(self, context: Mapping[str, str]) -> bool:
        return all(context.get(name) in values for name, values in self.when.items())


@dataclass(frozen=True, kw_only=True)
class Pin(PlacementRule):
    """Puts one item at a fixed position."""

    item: str
    position: int  # from 1


@dataclass(frozen=True, kw_only=True)
class Promote(PlacementRule):
    """Gives the items that meet the conditions at least a share of the list."""

    conditions: Conditions
    share: float


@dataclass(frozen=True, kw_only=True)
class BoostOrBury(PlacementRule):
    """Multiplies the scores of the items that meet the conditions: above 1 boosts, below buries."""

    conditions: Conditions
    factor: float


@dataclass(frozen=True, kw_only=True)
class Placement:
    """The settings that a request gets by naming this placement, and the rules for its list."""

    name: str
    shelf: str = FOR_YOU
    k: int | None = None  # None leaves the default of a request
    filter: Conditions = ()
    cap: tuple[str, int] | None = None  # an attribute, and the most items with one value of it
    diversity: float = 0.0
    include_seen: bool | None = None
    attributes: tuple[str, ...] = ()
    fallback: tuple[str, ...] = ()  # the shelves that continue a list that runs short, in order
    rules: tuple[PlacementRule, ...] = ()

    def at(self, time: float) -> Self:
        """The placement with only the rules that run at that time."""
        running = tuple(rule for rule in self.rules if rule.runs_at(time))
        return self if len(running) == len(self.rules) else replace(self, rules=running)
