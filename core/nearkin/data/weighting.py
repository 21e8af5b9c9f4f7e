"""How much an event counts. Kept as data, so that serving weighs as training did."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Floats, Mask, Rows
from nearkin.data.effects import Effect

DAY = 86_400.0
TYPES_TOLD_APART = 4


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


ONES = Scale(power=0.0)


@dataclass(frozen=True)
class Weighting:
    """What was done to the events' own weights, in this order.

    Events lighter than `minimum` were left out, the rest multiplied by their type's weight, and
    then put through each scale. Where `by_type` is not empty, other types were left out.
    """

    minimum: float = 0.0
    by_type: Mapping[str, float] = field(default_factory=dict)
    scales: tuple[Scale, ...] = ()
    _: KW_ONLY
    effects: Mapping[str, str] = field(default_factory=dict)  # dislike or undo, by type
    types: tuple[str, ...] = ()  # those of the data's likes: the commonest, the goal, the others
    goal: str | None = None  # the type to predict

    @property
    def goal_code(self) -> int | None:
        """None where any event will do."""
        return self.types.index(self.goal) if self.goal and len(self.types) > 1 else None

    @property
    def offers_seen(self) -> bool:
        """With a goal, an item that was only viewed may be offered, so tests must allow it."""
        return self.goal_code is not None

    def codes(self, types: pa.Array) -> Rows:
        """Each one's place in `types`, for the first few. Any other counts as the commonest."""
        told_apart = pa.array(self.types[:TYPES_TOLD_APART], pa.string())
        return np.asarray(pc.index_in(types, told_apart).fill_null(0), np.int8)

    def are_goal(self, types: pa.Array) -> Mask:
        goal = self.goal_code
        return np.ones(len(types), bool) if goal is None else self.codes(types) == goal

    def knows(self, type: str) -> bool:
        return type in self.types or type in self.by_type or type in self.effects

    def weigh(self, weight: float, type: str | None, time: float | None) -> float:
        """What one more event counts for; 0 if training would have left it out."""
        times = None if time is None else np.array([time])
        return float(self.weigh_all(np.array([weight]), pa.array([type], pa.string()), times)[0])

    def weigh_all(self, weights: Floats, types: pa.Array, times: Floats | None) -> Floats:
        """`weigh`, for columns of events."""
        weights = np.where(weights < self.minimum, 0, np.maximum(weights, 0))
        if self.by_type:
            named = {"": 1.0, **self.by_type}
            places = pc.index_in(types.cast(pa.string()).fill_null(""), pa.array(list(named)))
            weights = weights * np.array([*named.values(), 0])[places.fill_null(-1)]
        kept, scaled = weights > 0, weights.astype(np.float32)
        for scale in self.scales:
            scaled = scale(scaled, times)
        return np.asarray(scaled * kept)

    def judge(self, events: pa.RecordBatch | pa.Table) -> tuple[Floats, Rows]:
        """The weights and the effects of recorded events. Only a like that counts has a weight."""
        weights, effects = np.asarray(events["weight"]), np.array(events["effect"])
        types, implied = events["type"], np.zeros_like(effects)
        if (light := weights < self.minimum).any():
            counts = Weighting(by_type=self.by_type).weigh_all(weights, types, None) > 0
            implied[light & counts] = Effect.SEEN
        for name, effect in self.effects.items():
            implied[np.asarray(pc.equal(types, name).fill_null(False))] = Effect[effect.upper()]
        effects = np.where(effects, effects, implied)
        return self.weigh_all(weights, types, np.asarray(events["time"])) * (effects == 0), effects
