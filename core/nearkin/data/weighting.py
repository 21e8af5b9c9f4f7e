"""How events are weighted. The rules are stored as data, so serving weighs as training did.

A type of event may have a weight, as when a purchase counts for more than a view, and an effect. A
like is a positive event, and only likes get a weight. The goal is the type to predict. Transforms
may then add a `Scale`, such as a logarithm or a decay with age.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from nearkin.arrays import Floats, Mask, Rows
from nearkin.data.effects import Effect
from nearkin.data.event_types import Family, for_each_type, usual_effect, usual_family
from nearkin.data.updates import Event

DAY = 86_400.0
TYPES_TOLD_APART = 4  # a model tells apart only the first few of `Weighting.types`
_MOST_TYPES = 1000  # how many of the data's commonest types `Weighting.types` keeps


@dataclass(frozen=True)
class Scale:
    """`weight ** power`, or `log(1 + weight) ** power`, times a decay with age.

    The decay halves every `half_life` seconds before `now`, down to `floor`. Anything later than
    `now` counts in full.
    """

    power: float = 1.0
    log: bool = False
    half_life: float | None = None
    floor: float = 0.0
    now: float = 0.0

    def __call__(self, weights: Floats, times: Floats | None) -> Floats:
        scaled = (np.log1p(weights) if self.log else weights) ** np.float32(self.power)
        if self.half_life is not None and times is not None:
            decay = np.exp2(np.minimum(times - self.now, 0) / self.half_life)
            scaled = scaled * (self.floor + (1 - self.floor) * decay)
        return scaled.astype(np.float32, copy=False)


ONES = Scale(power=0.0)  # gives every event the weight 1


@dataclass(frozen=True)
class Weighting:
    """What was done to the events' own weights, in this order.

    Events lighter than `minimum` were left out, the rest multiplied by their type's weight, and
    then put through each scale. Where `by_type` is not empty, other types were left out.
    Case does not tell types apart.
    """

    minimum: float = 0.0
    by_type: Mapping[str, float] = field(default_factory=dict)
    scales: tuple[Scale, ...] = ()
    _: KW_ONLY
    effects: Mapping[str, str] = field(default_factory=dict)  # by type, from --event-effect
    types: tuple[str, ...] = ()  # of the data's likes: the commonest, the goal, then the others
    goal: str | None = None  # the type to predict

    @property
    def goal_code(self) -> int | None:
        """The goal's place in `types`, or None if every like counts as the goal."""
        return self.types.index(self.goal) if self.goal and len(self.types) > 1 else None

    @property
    def offers_seen(self) -> bool:
        """With a goal, an item that was only viewed may be offered, so tests must allow it."""
        return self.goal_code is not None

    def with_types(self, counts: Mapping[str, int]) -> Self:
        """The weighting with `types` set, from the number of likes of each type in the data."""
        types = sorted(counts, key=lambda name: (-counts[name], name))[:_MOST_TYPES]
        if self.goal:  # a type that only a flag names must not pass for the goal
            types += [name for name in sorted(self._like_types) if name not in types]
        # The commonest stays first, and the goal comes next, so that a model tells it apart.
        types[1:] = sorted(types[1:], key=lambda name: name != self.goal)
        return replace(self, types=tuple(types))

    def codes(self, types: pa.Array) -> Rows:
        """Each event's place in `types`. A type beyond the first few counts as the commonest."""
        return for_each_type(types, lambda name: self._codes.get(name.lower(), 0), np.int8)

    def are_goal(self, types: pa.Array) -> Mask:
        goal = self.goal_code
        return np.ones(len(types), bool) if goal is None else self.codes(types) == goal

    def effect_of(self, type: str | None) -> Effect | None:
        """What an event of this type does, unless it states an effect itself. None: nothing."""
        if not type:
            return Effect.LIKE
        name = type.lower()
        if name in self._named_effects:
            return self._named_effects[name]
        if name in self._weights:
            return Effect.LIKE if self._weights[name] > 0 else None
        usual = Effect.LIKE if name == self._goal else usual_effect(name)
        if usual is not Effect.LIKE:
            return usual
        takes_any_type = not self.types and not self.by_type
        return Effect.LIKE if takes_any_type or name in self._like_types else None

    def knows(self, type: str) -> bool:
        """Whether the data has the type, a flag names it, or it is well known to be no like."""
        name = type.lower()
        is_named = name in self._named_effects or name in self._weights
        return is_named or name in self._like_types or usual_effect(name) is not Effect.LIKE

    def lacks(self, type: str | None) -> bool:
        """Whether events of this type do nothing, only because training has not met it."""
        return self.effect_of(type) is None and not self.knows(type or "")

    def count_untrained(self, events: Iterable[Event]) -> int:
        """How many of these events do nothing, because training lacks their type."""
        types = Counter(event.type for event in events if event.effect is Effect.LIKE)
        return sum(count for name, count in types.items() if self.lacks(name))

    def family_of(self, type: str | None) -> Family:
        """The type's `Family`. An event without a type counts as the commonest type."""
        name = type.lower() if type else self._commonest
        family = usual_family(name)
        if family is not None:
            return family
        if name in self._like_types and name not in self._purchase_types:
            return Family.OTHER
        return Family.PURCHASE

    def families(self, types: pa.Array, effects: Rows) -> Rows:
        """The `Family` of each event. A return without a type is that of a purchase."""
        families = for_each_type(types, self.family_of, np.int8)
        families[(effects == Effect.RETURN) & np.asarray(types.is_null())] = Family.PURCHASE
        return families

    def weigh(self, weight: float, type: str | None, time: float | None) -> float:
        """What one more event counts for; 0 if training would have left it out."""
        times = None if time is None else np.array([time])
        return float(self.weigh_all(np.array([weight]), pa.array([type], pa.string()), times)[0])

    def weigh_all(self, weights: Floats, types: pa.Array, times: Floats | None) -> Floats:
        """`weigh`, for columns of events."""
        weights = np.where(weights < self.minimum, 0, np.maximum(weights, 0))
        weights = weights * for_each_type(types, self.weight_of, np.float64)
        scaled = weights.astype(np.float32)
        for scale in self.scales:
            scaled = scale(scaled, times)
        return np.asarray(scaled * (weights > 0))

    def weight_of(self, type: str) -> float:
        """What the weights of this type's events are multiplied by: 0 if they are no likes."""
        if self.effect_of(type) is not Effect.LIKE:
            return 0.0
        return self._weights.get(type.lower(), 1.0)

    def judge(self, events: pa.RecordBatch | pa.Table) -> tuple[Floats, Rows]:
        """The weights and the effects of recorded events. Only a like that counts has a weight."""
        weights = np.asarray(events["weight"])
        stated = np.asarray(events["effect"])
        types = events["type"]
        implied = for_each_type(types, lambda name: self.effect_of(name) or Effect.LIKE, np.int8)
        too_light = weights < self.minimum
        if too_light.any():
            implied[too_light & (for_each_type(types, self.weight_of, float) > 0)] = Effect.SEEN
        effects = np.where(stated != Effect.LIKE, stated, implied)
        weights = self.weigh_all(weights, types, np.asarray(events["time"]))
        return weights * (effects == Effect.LIKE), effects

    @property
    def _goal(self) -> str:
        return (self.goal or "").lower()

    @property
    def _commonest(self) -> str:
        return self.types[0].lower() if self.types else ""

    @cached_property
    def _weights(self) -> dict[str, float]:
        return {name.lower(): weight for name, weight in self.by_type.items()}

    @cached_property
    def _named_effects(self) -> dict[str, Effect | None]:
        return {
            name.lower(): None if effect == "ignore" else Effect[effect.upper()]
            for name, effect in self.effects.items()
        }

    @cached_property
    def _codes(self) -> dict[str, int]:
        codes = {name.lower(): code for code, name in enumerate(self.types[:TYPES_TOLD_APART])}
        if self.goal_code is not None:  # `types` may have the goal in several spellings
            codes[self._goal] = self.goal_code
        return codes

    @cached_property
    def _like_types(self) -> set[str]:
        """The types of the data's likes, and the types that a flag makes likes."""
        named = self._named_effects
        names = {name.lower() for name in self.types}
        names |= {name for name in named if named[name] is Effect.LIKE}
        names |= {name for name, weight in self._weights.items() if weight and name not in named}
        return names

    @cached_property
    def _purchase_types(self) -> set[str]:
        """The likes that a refund takes back: by their name, or else the goal, or else any."""
        by_name = {name for name in self._like_types if usual_family(name) is Family.PURCHASE}
        if by_name:
            return by_name
        return {self._goal} if self.goal else self._like_types
