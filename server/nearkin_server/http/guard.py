"""The checks before every HTTP route: the caller's role, cross-site requests and DNS rebinding."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from nearkin.errors import NearkinError
from nearkin_server.access.callers import caller_of
from nearkin_server.access.exposure import is_loopback
from nearkin_server.access.keys import Role
from nearkin_server.access.permissions import require
from nearkin_server.access.sessions import Sessions, cookie_name
from nearkin_server.http.failures import Failure, as_json
from nearkin_server.settings import Settings
from nearkin_server.statuses import ForbiddenError

RPC_PATHS = "/v1/"  # --allow-origin opens only the paths that start so
_LOCAL_NAMES = "localhost", "127.0.0.1", "[::1]"


@dataclass(frozen=True)
class Endpoint:
    """An HTTP route, with the role that it needs and the way that it reports errors.

    `respond` may raise core's errors. It finds the caller's role in `request.state.role`.
    """

    method: str
    path: str
    respond: Callable[[Request], Awaitable[Response]]
    needs: Role = Role.ADMIN
    fail: Callable[[Request, Failure], Response] = as_json
    refused: Callable[[Exception], object] = lambda error: None  # told when the guard says no
    takes_session: bool = False  # whether the console's cookie stands for a key


class Guard:
    """Wraps endpoints with the access checks, error handling and security headers."""

    def __init__(self, settings: Settings) -> None:
        self._keys = settings.access.keys
        self._origins = set(settings.access.origins)
        self._sessions = Sessions(self._keys, settings.store)
        self._allowed_hosts: set[str] | None = None  # None allows any
        if self._keys.admin is None and is_loopback(settings.host):
            self._allowed_hosts = {*_LOCAL_NAMES, settings.url_host.lower()}

    def route(self, endpoint: Endpoint) -> Route:
        async def respond(request: Request) -> Response:
            return await self.answer(endpoint, request)

        return Route(endpoint.path, respond, methods=[endpoint.method])

    async def answer(self, endpoint: Endpoint, request: Request) -> Response:
        request.state.role = Role.UNAUTHENTICATED
        try:
            await self._admit(endpoint, request)
            response = await endpoint.respond(request)
        except Exception as error:
            response = endpoint.fail(request, Failure.of(error))
        if response.status_code == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        response.headers.update({"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"})
        return response

    async def _admit(self, endpoint: Endpoint, request: Request) -> None:
        try:
            self._check_host(request)
            is_cross_site = endpoint.method != "GET" and is_from_own_page(request) is False
            if is_cross_site:
                self._check_origin(request)
            await self._identify(endpoint, request)
            require(endpoint.needs, request.state.role)
        except NearkinError as error:
            endpoint.refused(error)
            raise

    async def _identify(self, endpoint: Endpoint, request: Request) -> None:
        """Set the request's caller and role, from its key or else from the console's cookie."""
        request.state.caller = caller_of(request.headers.get("authorization", ""), self._keys)
        role = request.state.caller.role
        if role is Role.UNAUTHENTICATED and endpoint.takes_session:
            session = request.cookies.get(cookie_name(request), "")
            role = await asyncio.to_thread(self._sessions.role_of, session)
        request.state.role = role

    def _check_origin(self, request: Request) -> None:
        is_allowed = self._origins & {"*", request.headers.get("origin")}
        if not (is_allowed and request.scope["path"].startswith(RPC_PATHS)):
            raise ForbiddenError(
                "A page of another site may not send requests here. --allow-origin opens the RPCs."
            )

    def _check_host(self, request: Request) -> None:
        """Block DNS rebinding, on a keyless loopback server.

        A site that points its own name at 127.0.0.1 would pass for the console's origin.
        """
        if self._allowed_hosts is None:
            return
        host = _without_port(request.headers.get("host", ""))
        if host not in self._allowed_hosts:
            raise ForbiddenError(
                "A server without a key answers only to localhost. Use that name, or set "
                "NEARKIN_API_KEY."
            )


def is_from_own_page(request: Request) -> bool | None:
    """Whether the browser says that a request is same-origin. None if no browser sent it."""
    site = request.headers.get("sec-fetch-site")
    if site:
        return site == "same-origin"
    origin = request.headers.get("origin")  # over plain HTTP, a browser sends only this one
    if origin:
        _, _, origin_host = origin.partition("://")
        return origin_host == request.headers.get("host")
    return None


def _without_port(host: str) -> str:
    name, _, port = host.lower().rpartition(":")
    return name if name and port.isdecimal() else host.lower()
