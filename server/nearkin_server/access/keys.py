"""The server's two API keys, admin and query, and the role that each gives its bearer."""

import hmac
import os
import re
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Self

from nearkin.errors import InputError

ADMIN_VARIABLE = "NEARKIN_API_KEY"
QUERY_VARIABLE = "NEARKIN_QUERY_KEY"


class Role(IntEnum):
    """A caller's level of access. Each role may do all that the lower ones may."""

    UNAUTHENTICATED = 0
    USER = 1  # with a token, and only for themselves
    QUERY = 2
    ADMIN = 3


@dataclass(frozen=True)
class Keys:
    """Without an admin key, everyone is an admin."""

    admin: str | None = field(default=None, repr=False)
    query: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        for variable, key in (ADMIN_VARIABLE, self.admin), (QUERY_VARIABLE, self.query):
            if key is not None and not re.fullmatch(r"[!-~]+", key):
                raise InputError(
                    f"{variable} is empty, or has spaces or characters beyond ASCII. Unset it, or "
                    "make a key with `openssl rand -hex 32`."
                )
        if self.query is not None and self.admin in (None, self.query):
            raise InputError(
                f"{QUERY_VARIABLE} restricts nothing unless {ADMIN_VARIABLE} is set to another "
                "key. Set both."
            )

    @classmethod
    def from_environment(cls) -> Self:
        """Read the keys, stripped: a key that came from a file may end in a newline."""
        admin = os.environ.get(ADMIN_VARIABLE)
        query = os.environ.get(QUERY_VARIABLE)
        return cls(admin and admin.strip(), query and query.strip())

    @property
    def by_role(self) -> dict[Role, str]:
        keys = {Role.ADMIN: self.admin, Role.QUERY: self.query}
        return {role: key for role, key in keys.items() if key is not None}

    def role_of(self, key: str) -> Role:
        if self.admin is None:
            return Role.ADMIN
        if same(key, self.admin):
            return Role.ADMIN
        if self.query is not None and same(key, self.query):
            return Role.QUERY
        return Role.UNAUTHENTICATED


def same(given: str, secret: str) -> bool:
    """Compare in constant time, so that timing does not reveal where the strings differ."""
    return given.isascii() and hmac.compare_digest(given, secret)
