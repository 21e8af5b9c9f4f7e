"""The steps of `RecommendBatch`: check all of its requests, and then answer some at a time.

That RPC streams a list of recommendations for each of many requests. In an experiment (an A/B
test), they may belong to different arms, and so be answered by different versions of the model.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

from nearkin.errors import InputError
from nearkin.query.request import Request
from nearkin_proto.v1 import recommender_pb2 as pb
from nearkin_server.services.replies import Answered
from nearkin_server.serving.arms import Route


class Routed(NamedTuple):
    """A request, and the version or experiment arm that is to answer it."""

    route: Route
    request: Request


def checked(
    route: Callable[[Request, pb.RecommendRequest], Routed],
    requests: Iterable[Request],
    messages: Iterable[pb.RecommendRequest],
) -> list[Routed]:
    """Route and check all of a batch's requests, so that a bad one fails before any is answered."""
    batch = []
    for place, (request, message) in enumerate(zip(requests, messages, strict=True)):
        try:
            routed = route(request, message)
            routed.route.served.recommender.check(routed.request)
        except InputError as error:
            raise type(error)(f"In requests[{place}]: {error}") from None
        batch.append(routed)
    return batch


def answered_together(part: list[Routed]) -> list[Answered]:
    """Answer requests with one batched call for each experiment arm, keeping their order."""
    rank_by_arm = {route.arm: route.rank for route, _ in part}
    answers_by_arm = {}
    for arm, rank in rank_by_arm.items():
        requests = [request for route, request in part if route.arm == arm]
        answers_by_arm[arm] = iter(rank(requests))
    return [Answered.of(request, next(answers_by_arm[route.arm]), route) for route, request in part]


def answered_apart(listed: list[str], part: list[Routed]) -> list[Answered]:
    """Answer the requests of a `distinct` batch in order, so that no item appears twice.

    Each request excludes the items in `listed`, and then adds its own items to `listed`.
    """
    answered = []
    for route, request in part:
        [answer] = route.rank([replace(request, exclude=[*request.exclude, *listed])])
        listed += answer.items
        answered.append(Answered.of(request, answer, route))
    return answered
