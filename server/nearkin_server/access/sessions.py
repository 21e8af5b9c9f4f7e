"""The console's sessions: a time of expiry, signed with the key that logged in.

Nothing is stored, so every worker and replica honours a session, and a new key ends them all.
"""

import hmac
import time

from nearkin_server.access.keys import Keys, Role, same

COOKIE = "nearkin_session"
LIFETIME = 12 * 3600  # seconds


def open_session(key: str) -> str:
    return _signed(str(int(time.time()) + LIFETIME), key)


def role_of_session(session: str, keys: Keys) -> Role:
    expiry = session.partition(".")[0] if session.isascii() else ""
    for role, key in keys.by_role.items():
        if same(session, _signed(expiry, key)) and time.time() < int(expiry):
            return role
    return Role.STRANGER


def _signed(expiry: str, key: str) -> str:
    signature = hmac.digest(key.encode(), f"nearkin session {expiry}".encode(), "sha256")
    return f"{expiry}.{signature.hex()}"
