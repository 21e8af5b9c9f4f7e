"""Picks the version of a model that answers a request, and says whether its list is logged.

Usually that is the live version. In an experiment (an A/B test), a hash of the user's id picks an
"arm": the live version, another version, or the popular items. A list is logged as an impression if
it belongs to an experiment or a placement, or reranks the caller's own candidates.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nearkin.events.impressions import Impression, request_id
from nearkin.query.request import Recommendations, Request
from nearkin.query.shelf import Shelf
from nearkin.store.experiment import POPULAR, Experiment
from nearkin_server.serving.loading import Served

# The kinds of list (shelves) that the popular arm can answer; None is "for you". Any other is made
# of the user's own items or basket, and has no popular counterpart.
_POPULAR_SHELVES = {None, Shelf.TRENDING, Shelf.NEW}


class Route(NamedTuple):
    """The version that answers one request, and all that is logged with its list."""

    served: Served
    experiment: str = ""  # its id; empty outside one
    arm: str = ""
    user: str = ""
    entry: int = 0  # how far the event log had been read when the request came
    visitor: str | None = None
    placement: str | None = None
    has_candidates: bool = False

    @property
    def is_logged(self) -> bool:
        return bool(self.arm or self.placement or self.has_candidates)

    @property
    def rank(self) -> Callable[[Sequence[Request]], list[Recommendations]]:
        """The function that makes the list. Requests with an equal one can share a batch."""
        recommender = self.served.recommender
        return recommender.popular if self.arm == POPULAR else recommender.recommend

    def impression(self, answer: Recommendations) -> Impression:
        now = time.time()
        return Impression(
            request_id(now),
            self.experiment,
            self.arm,
            self.user,
            now,
            self.served.version,
            answer.items,
            self.entry,
            self.visitor,
            self.placement,
            answer.reranking,
        )


@dataclass(frozen=True)
class Arms:
    """A running experiment, with the version of each arm loaded.

    A worker takes part only once it has every arm, or the arms would get unlike users.
    """

    experiment: Experiment
    versions: Mapping[int, Served]

    def can_all_answer(self, request: Request) -> bool:
        """Whether every arm can answer the request.

        If not, the request stays out of the experiment, or the arms would get unlike users.
        """
        if request.vector:  # it is in the live version's space, which another may not share
            return False
        has_popular = any(arm.name == POPULAR for arm in self.experiment.arms)
        return not has_popular or request.shelf in _POPULAR_SHELVES


def route_of(live: Served, arms: Arms | None, request: Request, visitor: str = "") -> Route:
    """Route a request, and note what will be logged with its list.

    The visitor's id chooses the arm where there is one, so logging in changes nobody's arm.
    """
    placement = request.placement.name if request.placement else None
    route = Route(live, placement=placement, has_candidates=request.candidates is not None)
    if arms is not None and not arms.can_all_answer(request):
        arms = None
    if arms is None and not route.is_logged:
        return route

    user = request.user or ""
    if "\0" in user + visitor:  # PostgreSQL could not store that id
        return Route(live)
    user, visitor = live.recommender.id_normalizer.users([user, visitor])  # as events are stored
    if visitor == user:  # or the list would pass for an anonymous one
        visitor = ""
    if arms is not None and (user or visitor):
        arm = arms.experiment.arm_of(visitor or user)
        served = live if arm.version is None else arms.versions[arm.version]
        route = route._replace(served=served, experiment=arms.experiment.id, arm=arm.name)
    entry = route.served.recommender.state.updates.until.entry
    return route._replace(user=user or visitor, entry=entry, visitor=visitor or None)
