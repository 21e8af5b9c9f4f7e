"""What a back end gives one user's browser or app in place of a key."""

import time

import jwt

ALGORITHM = "HS256"
SHORTEST_KEY = 32  # whoever has a token can try keys against it, at leisure
LONGEST_LIFE = 86_400  # seconds


def user_token(user: str, key: str, *, model: str = "default", seconds: int = 900) -> str:
    """A token for this user's lists and events, signed with either of the server's keys."""
    if not isinstance(user, str) or not user:
        raise ValueError(f"user must be an id, as text; got {user!r}.")
    if len(key := key.strip()) < SHORTEST_KEY:
        raise ValueError(
            f"A key that signs tokens needs {SHORTEST_KEY} characters. Make one with "
            "`openssl rand -hex 32`."
        )
    if not 0 < seconds <= LONGEST_LIFE:
        raise ValueError(f"seconds must be from 1 to {LONGEST_LIFE:,}; got {seconds}.")
    claims = {"sub": user, "model": model, "exp": int(time.time() + seconds)}
    return jwt.encode(claims, key, ALGORITHM)
