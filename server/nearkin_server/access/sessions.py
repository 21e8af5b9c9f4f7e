"""The console's login sessions: an expiry time and a random name, signed with the login's key.

Only logouts are written to the store, so every worker and replica honours a session. Changing a key
ends all the sessions that it signed.
"""

import hmac
import secrets
import time
from pathlib import Path

from starlette.requests import Request

from nearkin.store.store import Store
from nearkin_server.access.keys import Keys, Role, same

LIFETIME = 12 * 3600  # seconds
_ENDED = ".sessions"  # the store's folder with an empty file for each session that was ended


def cookie_name(request: Request) -> str:
    """The session cookie's name. It includes the port, as a host's ports share cookies."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return "nearkin_session" + (f"_{port}" if port.isascii() and port.isdecimal() else "")


class Sessions:
    """A session is the text `EXPIRY-RANDOM.SIGNATURE`. The part before the dot is its name."""

    def __init__(self, keys: Keys, store: str | Path) -> None:
        self.keys = keys
        self._storage = Store(store).storage

    def open(self, key: str) -> str:
        """Start a session for the bearer of `key`, and return the value of its cookie."""
        return _signed(f"{int(time.time()) + LIFETIME}-{secrets.token_hex(16)}", key)

    def role_of(self, session: str) -> Role:
        """The role of the key that signed a session, unless it is invalid, expired or ended."""
        name = session.partition(".")[0] if session.isascii() else ""
        for role, key in self.keys.by_role.items():
            if same(session, _signed(name, key)):
                is_over = _has_expired(name) or self._storage.read(f"{_ENDED}/{name}") is not None
                return Role.UNAUTHENTICATED if is_over else role
        return Role.UNAUTHENTICATED

    def end(self, session: str) -> None:
        """Log out: mark the session as ended in the store, and clear marks that have expired."""
        if self.role_of(session) is Role.UNAUTHENTICATED:
            return
        self._storage.clear_older(_ENDED, LIFETIME)
        self._storage.write(f"{_ENDED}/{session.partition('.')[0]}", b"")


def _has_expired(name: str) -> bool:
    return time.time() >= int(name.partition("-")[0])


def _signed(name: str, key: str) -> str:
    signature = hmac.digest(key.encode(), f"nearkin session {name}".encode(), "sha256")
    return f"{name}.{signature.hex()}"
