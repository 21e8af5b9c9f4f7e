"""Which version answers a request, while an experiment runs."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nearkin.events.shown import Shown, request_id
from nearkin.ranking.request import Recommendations, Request
from nearkin.store.experiment import POPULAR, Experiment
from nearkin_server.serving.loading import Served


class Route(NamedTuple):
    served: Served
    experiment: str = ""  # its id; empty outside one
    arm: str = ""
    user: str = ""
    entry: int = 0  # how far the event log had been read when the request came

    @property
    def rank(self) -> Callable[[Sequence[Request]], list[Recommendations]]:
        """Equal for the requests that can be ranked together."""
        recommender = self.served.recommender
        return recommender.popular if self.arm == POPULAR else recommender.recommend

    def shown(self, answer: Recommendations) -> Shown:
        now, whose = time.time(), (self.experiment, self.arm, self.user)
        return Shown(request_id(now), *whose, now, self.served.version, answer.items, self.entry)


@dataclass(frozen=True)
class Arms:
    """A worker takes part only once it has every arm, or the arms would get unlike users."""

    experiment: Experiment
    versions: Mapping[int, Served]


def route_of(live: Served, arms: Arms | None, user: str) -> Route:
    if arms is None or not user or "\0" in user:  # PostgreSQL could not store that id
        return Route(live)
    [user] = live.recommender.spelling.users([user])  # as their events are stored
    arm = arms.experiment.arm_of(user)
    served = live if (version := arm.version) is None else arms.versions[version]
    entry = served.recommender.current.updates.until.entry
    return Route(served, arms.experiment.id, arm.name, user, entry)
