"""Transforms that change how much each event counts. The server applies them to new events too."""

from dataclasses import dataclass

from nearkin import InputError, Interactions, Scale, Spread, Transform, hookimpl, option

_SCALES = {"log": Scale(log=True), "sqrt": Scale(power=0.5), "ones": Scale(power=0)}


@dataclass(frozen=True)
class Decay(Transform):
    """Makes older events count for less."""

    name = "decay"
    spread = Spread.USERS
    days: float = option(90.0, "The age at which an event counts half.", minimum=0.001)

    def apply(self, log: Interactions) -> Interactions:
        log = log.on_timeline()
        if log.time is None:
            raise InputError("The transform decay needs times. Name their column with --time.")
        half_life = self.days * 86_400
        now = float(log.ranks.max(log.time.max()))
        return log.rescaled(Scale(half_life=half_life, floor=1e-6, now=now))


@dataclass(frozen=True)
class Rescale(Transform):
    """Flattens large weights, such as play counts, before repeated pairs are added up."""

    name = "scale"
    spread = Spread.USERS
    to: str = option("log", "log(1 + weight), its square root, or 1.", choices=tuple(_SCALES))

    def apply(self, log: Interactions) -> Interactions:
        return log.rescaled(_SCALES[self.to])


@hookimpl
def graph_transforms() -> list[type[Transform]]:
    return [Decay, Rescale]
