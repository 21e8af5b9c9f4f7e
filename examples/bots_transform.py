"""A transform: `nearkin train LOG --plugin bots_transform.py --transform no-bots:most=500`."""

from dataclasses import dataclass

import numpy as np

from nearkin import Interactions, Transform, hookimpl, option


@dataclass(frozen=True)
class NoBots(Transform):
    """Leaves out users with more events than a person could have."""

    name = "no-bots"
    most: int = option(10_000, "The most events that a user may have.", minimum=1)

    def apply(self, log: Interactions) -> Interactions:
        return log.select(np.bincount(log.user)[log.user] <= self.most)


@hookimpl
def graph_transforms() -> list[type[Transform]]:
    return [NoBots]
