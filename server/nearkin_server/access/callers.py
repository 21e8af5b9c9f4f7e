"""Who a caller is: the bearer of a key, or of a token that stands for one user of one model."""

import hashlib
import time
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, NamedTuple

import jwt
import pyarrow as pa

from nearkin.data.effects import Effect
from nearkin.data.updates import Event
from nearkin.data.weighting import Weighting
from nearkin_proto.tokens import ALGORITHM, LONGEST_LIFE, SHORTEST_KEY
from nearkin_proto.v1 import recommender_pb2 as pb
from nearkin_server.access.keys import Keys, Role
from nearkin_server.statuses import ForbiddenError, UnauthenticatedError

_SKEW = 300  # seconds that a back end's clock may be ahead
# PyJWT's own leeway would also let an expired token in, so `caller_of` checks `nbf`.
_CHECKS: Any = {"require": ["sub", "exp"], "verify_iat": False, "verify_nbf": False}
_MOST_AT_ONCE = 100  # lists or events in one call of a user's


class Caller(NamedTuple):
    role: Role
    user: str = ""
    model: str = ""
    types: frozenset[str] = frozenset()  # that a token's `types` claim lists, in lower case

    def confine(self, message: Any) -> None:
        """Make a user's request their own: fill in what it leaves out, and refuse the rest.

        The handler that runs next in this task finds the caller in `current_caller`.
        """
        current_caller.set(self)
        if self.role is not Role.USER:
            return
        self._claim(message, "model")
        if isinstance(message, pb.RecordEventsRequest):
            for event in _few(message.events):
                self._confine_event(event)
        elif isinstance(message, pb.RecommendBatchRequest):
            for request in _few(message.requests):
                self.confine(request)
        elif not isinstance(message, pb.SimilarItemsRequest):
            self._claim(message, "user")

    def own_events(self, events: Sequence[Event], weighting: Weighting) -> list[Event]:
        """A token's events, marked as such. The model's goal needs the token's leave."""
        goal = (weighting.goal or "").lower()
        if goal and goal not in self.types:
            for place, event in enumerate(events):
                if (event.type or "").lower() not in self.types and _is_goal(event, weighting):
                    raise ForbiddenError(
                        f"events[{place}] would count as the model's goal, {weighting.goal}, "
                        "which this token may not record. Give it another type, record it with "
                        "a key, or list the goal in the token's `types` claim."
                    )
        return [replace(event, by_token=True) for event in events]

    def _confine_event(self, event: pb.Event) -> None:
        self._claim(event, "user")
        # A user's word is not taken for how much an event counts, when it was, or what it earned.
        event.ClearField("weight")
        event.ClearField("time")
        event.ClearField("value")
        if event.id:  # or taking an id first would keep out an event that the back end sends
            event.id = hashlib.sha256(repr((self.user, event.id)).encode()).hexdigest()

    def _claim(self, message: Any, field: str) -> None:
        own = getattr(self, field)
        if getattr(message, field) not in ("", own):
            raise ForbiddenError(f"This token is for the {field} {own!r} alone.")
        setattr(message, field, own)


# It is None where gRPC has let in the bearer of a key, whose message needs no confining.
current_caller: ContextVar[Caller | None] = ContextVar("current_caller", default=None)


def caller_of(authorization: str, keys: Keys) -> Caller:
    """From the value of an `Authorization` header. A token that will not do is told why."""
    scheme, _, bearer = authorization.partition(" ")
    bearer = bearer.strip() if scheme.lower() == "bearer" else ""
    role = keys.role_of(bearer)
    if role or bearer.count(".") != 2:
        return Caller(role)
    claims = _claims(bearer, keys)
    user = claims["sub"]
    model = claims.get("model") or "default"
    if not all(name and isinstance(name, str) for name in (user, model)):
        raise _bad_token("its sub and its model must be text")
    types = claims.get("types", [])
    if not isinstance(types, list) or not all(isinstance(name, str) for name in types):
        raise _bad_token("its types must be a list of text")
    latest = time.time() + _SKEW
    if int(claims["exp"]) > latest + LONGEST_LIFE:
        raise _bad_token("its exp, in seconds, must be within a day")
    start = claims.get("nbf", 0)
    if not isinstance(start, int | float) or not start <= latest:
        raise _bad_token("its nbf, in seconds, is still to come")
    return Caller(Role.USER, user, model, frozenset(name.lower() for name in types))


def _claims(token: str, keys: Keys) -> dict[str, Any]:
    for key in keys.by_role.values():
        try:
            if len(key) >= SHORTEST_KEY:
                return jwt.decode(token, key, [ALGORITHM], _CHECKS)
        except jwt.InvalidSignatureError:
            continue
        except jwt.PyJWTError as error:
            raise _bad_token(str(error).rstrip(".")) from None
    raise _bad_token(f"no key of this server with {SHORTEST_KEY} characters or more signed it")


def _is_goal(event: Event, weighting: Weighting) -> bool:
    """By its name, or as a like whose type the model does not tell from the goal."""
    if (event.type or "").lower() == (weighting.goal or "").lower():
        return True
    is_like = event.effect is Effect.LIKE and weighting.effect_of(event.type) is Effect.LIKE
    return is_like and bool(weighting.are_goal(pa.array([event.type], pa.string()))[0])


def _bad_token(cause: str) -> UnauthenticatedError:
    return UnauthenticatedError(f"The token is refused: {cause}. Get a new one.")


def _few(parts: Sequence[Any]) -> Sequence[Any]:
    if len(parts) > _MOST_AT_ONCE:
        raise ForbiddenError(f"A token is for {_MOST_AT_ONCE} lists or events in a call at most.")
    return parts
