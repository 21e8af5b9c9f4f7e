"""Authentication: a caller bears either an API key, or a token for one user of one model.

A token is a short-lived JWT that a back end signs for one user's browser or app. `caller_of`
identifies the caller for both ports, and `Caller.confine` keeps a token's requests to its user.
"""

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
# PyJWT's own leeway would also let an expired token in, so `_check_times` checks `nbf`.
_CHECKS: Any = {"require": ["sub", "exp"], "verify_iat": False, "verify_nbf": False}
_MOST_AT_ONCE = 100  # lists or events in one call made with a token


class Caller(NamedTuple):
    """An authenticated caller. `user`, `model` and `types` are set only for a token's bearer."""

    role: Role
    user: str = ""
    model: str = ""
    types: frozenset[str] = frozenset()  # the event types in the `types` claim, in lower case

    def confine(self, message: Any) -> None:
        """Restrict a token bearer's request to the token's user and model, in place.

        An empty `user` or `model` is filled in, and any other is refused. The handler that runs
        next in this task finds the caller in `current_caller`.
        """
        current_caller.set(self)
        if self.role is not Role.USER:
            return
        self._fill_or_refuse(message, "model")
        if isinstance(message, pb.RecordEventsRequest):
            for event in _within_limit(message.events):
                self._confine_event(event)
        elif isinstance(message, pb.RecommendBatchRequest):
            for request in _within_limit(message.requests):
                self.confine(request)
        elif not isinstance(message, pb.SimilarItemsRequest):
            self._fill_or_refuse(message, "user")

    def own_events(self, events: Sequence[Event], weighting: Weighting) -> list[Event]:
        """Mark events as recorded by a token.

        Events that would count as the model's goal are refused, unless the `types` claim lists the
        goal or the event's type.
        """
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
        self._fill_or_refuse(event, "user")
        # A token's bearer is not trusted with an event's weight, time or value.
        event.ClearField("weight")
        event.ClearField("time")
        event.ClearField("value")
        if event.id:  # hashed with the user, or a user could take the id of a back end's event
            event.id = hashlib.sha256(repr((self.user, event.id)).encode()).hexdigest()

    def _fill_or_refuse(self, message: Any, field: str) -> None:
        """Set the message's `field` to the token's value. Refuse a message that has another."""
        own = getattr(self, field)
        if getattr(message, field) not in ("", own):
            raise ForbiddenError(f"This token is for the {field} {own!r} alone.")
        setattr(message, field, own)


# None for a gRPC call made with a key: such a message is never passed to `confine`.
current_caller: ContextVar[Caller | None] = ContextVar("current_caller", default=None)


def caller_of(authorization: str, keys: Keys) -> Caller:
    """Identify the caller from the value of an `Authorization` header.

    A wrong key gives the role UNAUTHENTICATED. An invalid token raises an error that says why.
    """
    scheme, _, bearer = authorization.partition(" ")
    bearer = bearer.strip() if scheme.lower() == "bearer" else ""
    role = keys.role_of(bearer)
    looks_like_a_token = bearer.count(".") == 2  # a JWT has three parts
    if role is not Role.UNAUTHENTICATED or not looks_like_a_token:
        return Caller(role)
    return _bearer_of(_claims(bearer, keys))


def _bearer_of(claims: dict[str, Any]) -> Caller:
    """The caller whom a verified token's claims describe."""
    user = claims["sub"]
    model = claims.get("model") or "default"
    if not all(name and isinstance(name, str) for name in (user, model)):
        raise _bad_token("its sub and its model must be text")
    types = claims.get("types", [])
    if not isinstance(types, list) or not all(isinstance(name, str) for name in types):
        raise _bad_token("its types must be a list of text")
    _check_times(claims)
    return Caller(Role.USER, user, model, frozenset(name.lower() for name in types))


def _check_times(claims: dict[str, Any]) -> None:
    signers_now = time.time() + _SKEW  # at the latest
    if int(claims["exp"]) > signers_now + LONGEST_LIFE:
        raise _bad_token("its exp, in seconds, must be within a day")
    start = claims.get("nbf", 0)
    has_started = isinstance(start, int | float) and start <= signers_now
    if not has_started:
        raise _bad_token("its nbf, in seconds, is still to come")


def _claims(token: str, keys: Keys) -> dict[str, Any]:
    """Verify a token against each server key that is long enough to sign, and return its claims."""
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
    """Whether an event would count as the model's goal.

    It does if its type is the goal, or if it is a like whose type the model does not distinguish
    from the goal.
    """
    if (event.type or "").lower() == (weighting.goal or "").lower():
        return True
    is_like = event.effect is Effect.LIKE and weighting.effect_of(event.type) is Effect.LIKE
    return is_like and bool(weighting.are_goal(pa.array([event.type], pa.string()))[0])


def _bad_token(cause: str) -> UnauthenticatedError:
    return UnauthenticatedError(f"The token is refused: {cause}. Get a new one.")


def _within_limit(parts: Sequence[Any]) -> Sequence[Any]:
    """Return a request's lists or events, or refuse them if they are too many for a token."""
    if len(parts) > _MOST_AT_ONCE:
        raise ForbiddenError(f"A token is for {_MOST_AT_ONCE} lists or events in a call at most.")
    return parts
