"""User tokens: signed JWTs that a back end gives one user's browser or app in place of a key."""

import time
from collections.abc import Iterable

import jwt

ALGORITHM = "HS256"
SHORTEST_KEY = 32  # characters; whoever holds a token can brute-force the key offline
LONGEST_LIFE = 86_400  # seconds


def user_token(
    user: str, key: str, *, model: str = "default", seconds: int = 900, types: Iterable[str] = ()
) -> str:
    """A token for this user's lists and events, signed with either of the server's keys.

    It may record events of the model's goal only if `types` lists that type.
    """
    if not isinstance(user, str) or not user:
        raise ValueError(f"user must be an id, as text; got {user!r}.")
    key = key.strip()
    if len(key) < SHORTEST_KEY:
        raise ValueError(
            f"A key that signs tokens needs {SHORTEST_KEY} characters. Make one with "
            "`openssl rand -hex 32`."
        )
    if not 0 < seconds <= LONGEST_LIFE:
        raise ValueError(f"seconds must be from 1 to {LONGEST_LIFE:,}; got {seconds}.")
    claims: dict[str, object] = {"sub": user, "model": model, "exp": int(time.time() + seconds)}
    listed = [types] if isinstance(types, str) else list(types)
    if listed:
        claims["types"] = listed
    return jwt.encode(claims, key, ALGORITHM)
