"""Builds the reply messages for the ranked lists of items or users that core has made.

A list of an experiment, of a placement or of a caller's own candidates is also logged here, as an
"impression", so that later events can be credited to it.
"""

from typing import NamedTuple, Self, TypeVar

from nearkin.query.request import Basis, Recommendations, Request
from nearkin_proto.v1 import recommender_pb2 as pb
from nearkin_server.services import catalogue
from nearkin_server.serving.arms import Route
from nearkin_server.serving.live_model import LiveModel
from nearkin_server.serving.loading import Served

# What a list rests on: a trained user's vector, one made from a history, or popularity.
SOURCES = {
    Basis.TRAINED: pb.SOURCE_TRAINED,
    Basis.FOLDED_IN: pb.SOURCE_FOLDED_IN,
    Basis.POPULAR: pb.SOURCE_POPULAR,
}
_Listing = TypeVar("_Listing", pb.RecommendResponse, pb.SimilarItemsResponse, pb.ScoreResponse)


class Answered(NamedTuple):
    """A list whose reply is built, but not yet sent or logged."""

    reply: pb.RecommendResponse
    answer: Recommendations
    route: Route

    @classmethod
    def of(cls, request: Request, answer: Recommendations, route: Route) -> Self:
        reply = pb.RecommendResponse(
            version=route.served.version,
            source=SOURCES[answer.source],
            corrected_query=answer.corrected_query,
        )
        with_items(reply, answer)
        if request.vector:
            reply.space = route.served.manifest.space
        if answer.missing_values:
            reply.missing_values = answer.missing_values
        return cls(reply, answer, route)

    def finished(self, model: LiveModel, *, is_token: bool) -> pb.RecommendResponse:
        """The reply with the names of the rules that applied. Logs the impression, if it is due."""
        reply, answer, route = self
        # A shop's rules, such as a boost by margin, are kept secret from its visitors.
        if answer.rules and not is_token:
            for item, rules in zip(reply.items, answer.rules, strict=True):
                item.rules.extend(rules)
        if route.is_logged:
            shown = route.impression(answer)
            model.shown.add(shown)
            reply.request_id = shown.request_id
            reply.arm = route.arm
        return reply


def with_items(reply: _Listing, answer: Recommendations) -> _Listing:
    """Add the answer's items to the reply, and return the reply.

    For a long list, adding in place is twice as fast as building messages and copying them.
    """
    add = reply.items.add
    for item, score in zip(answer.items, answer.scores, strict=True):
        add(id=item, score=score)
    for listed, because in zip(reply.items, answer.because or (), strict=False):
        listed.because.extend(because)
    for listed, description in zip(reply.items, answer.attributes or (), strict=False):
        catalogue.describe(listed, description)
    return reply


def users_reply(answer: Recommendations, served: Served) -> pb.AudienceResponse:
    reply = pb.AudienceResponse(version=served.version)
    add = reply.users.add
    for user, score in zip(answer.items, answer.scores, strict=True):
        add(id=user, score=score)
    return reply
