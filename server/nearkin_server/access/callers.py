"""Who a caller is: the bearer of a key, or of a token that stands for one user of one model."""

import hashlib
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import jwt

from nearkin_proto.tokens import ALGORITHM, LONGEST_LIFE, SHORTEST_KEY
from nearkin_proto.v1 import recommender_pb2 as pb
from nearkin_server.access.keys import Keys, Role
from nearkin_server.statuses import ForbiddenError, UnauthenticatedError

_SKEW = 300  # seconds that a back end's clock may be ahead
_MOST_AT_ONCE = 100  # lists or events in one call of a user's


class Caller(NamedTuple):
    role: Role
    user: str = ""
    model: str = ""

    def confine(self, message: Any) -> None:
        """Make a user's request their own: fill in what it leaves out, and refuse the rest."""
        if self.role is not Role.USER:
            return
        self._claim(message, "model")
        if isinstance(message, pb.RecordEventsRequest):
            for event in _few(message.events):
                self._claim(event, "user")
                if event.id:  # or taking an id first would keep another user's event out
                    event.id = hashlib.sha256(repr((self.user, event.id)).encode()).hexdigest()
        elif isinstance(message, pb.RecommendBatchRequest):
            for request in _few(message.requests):
                self.confine(request)
        else:
            self._claim(message, "user")

    def _claim(self, message: Any, field: str) -> None:
        if getattr(message, field) not in ("", own := getattr(self, field)):
            raise ForbiddenError(f"This token is for the {field} {own!r} alone.")
        setattr(message, field, own)


def caller_of(authorization: str, keys: Keys) -> Caller:
    """From the value of an `Authorization` header. A token that will not do is told why."""
    scheme, _, bearer = authorization.partition(" ")
    bearer = bearer.strip() if scheme.lower() == "bearer" else ""
    if (role := keys.role_of(bearer)) or bearer.count(".") != 2:
        return Caller(role)
    claims = _claims(bearer, keys)
    names = claims["sub"], claims.get("model") or "default"
    if not all(name and isinstance(name, str) for name in names):
        raise _bad_token("its sub and its model must be text")
    if int(claims["exp"]) > time.time() + LONGEST_LIFE + _SKEW:
        raise _bad_token("its exp, in seconds, must be within a day")
    return Caller(Role.USER, *names)


def _claims(token: str, keys: Keys) -> dict[str, Any]:
    for key in keys.by_role.values():
        try:
            if len(key) >= SHORTEST_KEY:
                options: Any = {"require": ["sub", "exp"], "verify_iat": False}
                return jwt.decode(token, key, [ALGORITHM], options)
        except jwt.InvalidSignatureError:
            continue
        except jwt.PyJWTError as error:
            raise _bad_token(str(error).rstrip(".")) from None
    raise _bad_token(f"no key of this server with {SHORTEST_KEY} characters or more signed it")


def _bad_token(cause: str) -> UnauthenticatedError:
    return UnauthenticatedError(f"The token is refused: {cause}. Get a new one.")


def _few(parts: Sequence[Any]) -> Sequence[Any]:
    if len(parts) > _MOST_AT_ONCE:
        raise ForbiddenError(f"A token is for {_MOST_AT_ONCE} lists or events in a call at most.")
    return parts
