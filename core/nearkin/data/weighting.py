"""How much an event counts. Kept as data, so that serving weighs as training did."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from nearkin.arrays import Floats

DAY = 86_400.0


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

    def weigh(self, weight: float, type: str | None, time: float | None) -> float:
        """What one more event counts for; 0 if training would have left it out."""
        if weight <= 0 or weight < self.minimum:
            return 0.0
        if self.by_type and type:
            weight *= self.by_type.get(type, 0.0)
        weights: Floats = np.array([weight], np.float32)
        for scale in self.scales if weight else ():
            weights = scale(weights, None if time is None else np.array([time]))
        return float(weights[0])
