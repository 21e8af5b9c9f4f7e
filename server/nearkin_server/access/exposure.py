"""The server's access settings, and the start-up checks that refuse unsafe combinations."""

import ipaddress
import logging
import re
import socket
from dataclasses import dataclass, field

from nearkin.errors import InputError
from nearkin_server.access.keys import ADMIN_VARIABLE, Keys
from nearkin_server.access.tls import Tls

_SHORTEST_GOOD_KEY = 16  # characters
_SITE = re.compile(r"[a-z][a-z0-9+.-]*://[][a-z0-9._:-]+/?")  # a scheme and a host, with no path
_USUAL_PORTS = {"http": ":80", "https": ":443"}  # which a browser leaves out

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Access:
    keys: Keys = field(default_factory=Keys)
    tls: Tls | None = None
    allow_keyless: bool = False  # whether it may listen beyond loopback without a key
    origins: tuple[str, ...] = ()  # the sites whose pages may call the RPCs (CORS)

    def check(self, host: str, *, with_http: bool) -> None:
        """Refuse settings that would leave the server open by mistake, and warn of weak ones."""
        is_keyless = self.keys.admin is None
        is_local = is_loopback(host)
        if is_keyless and not is_local and not self.allow_keyless:
            raise InputError(
                f"On {host}, other machines could read and change every model. Set "
                f"{ADMIN_VARIABLE}, or give --allow-keyless if something else keeps them out."
            )
        if is_keyless and with_http and self.tls and self.tls.client_ca:
            raise InputError(
                "Client certificates guard gRPC alone, so HTTP would be a way around them. Set "
                f"{ADMIN_VARIABLE}, or leave out --http-port."
            )
        if self.origins and not with_http:
            raise InputError("--allow-origin is for browsers, which need --http-port. Give both.")
        if is_keyless and "*" in self.origins:
            raise InputError(
                f"Any site's page could read and change every model. Set {ADMIN_VARIABLE}, or give "
                "--allow-origin the sites by name."
            )
        if not is_keyless and not is_local and self.tls is None:
            _log.warning("Keys travel unencrypted. Give --tls-cert, unless a proxy provides TLS.")
        if any(len(key) < _SHORTEST_GOOD_KEY for key in self.keys.by_role.values()):
            _log.warning("A key is short enough to guess. Make one with `openssl rand -hex 32`.")


def origin(text: str) -> str:
    """Check an `--allow-origin` value, and normalise it to the form of a browser's `Origin`."""
    name = text.lower()
    if name != "*" and not _SITE.fullmatch(name):
        raise InputError(f"--allow-origin takes a site such as https://shop.example; got {text!r}.")
    scheme = name.partition(":")[0]
    return name.removesuffix("/").removesuffix(_USUAL_PORTS.get(scheme, ""))


def is_loopback(host: str) -> bool:
    """Whether every address that a server would bind for this host is this machine's alone."""
    try:
        found = socket.getaddrinfo(host, None)
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot find the host {host!r}: {error}. Check --host.") from None
    return all(ipaddress.ip_address(address[0]).is_loopback for *_, address in found)
