"""Serves endpoints on the HTTP port, on the worker's own event loop."""

import asyncio
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext

import uvicorn
from grpc import StatusCode
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from nearkin.errors import InputError
from nearkin_server.access.keys import Role
from nearkin_server.grpc_transport import GRACE
from nearkin_server.http.connections import Connections
from nearkin_server.http.failures import Failure, as_json
from nearkin_server.http.guard import RPC_PATHS, Endpoint, Guard
from nearkin_server.settings import Settings
from nearkin_server.tasks import Tasks


class _Server(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()  # the worker handles signals, and stops both ports


@asynccontextmanager
async def serving_http(
    endpoints: Sequence[Endpoint], no_page: Endpoint, settings: Settings, tasks: Tasks
) -> AsyncIterator[None]:
    """Serve the endpoints inside the block. `no_page` answers a browser at any other address."""
    application = _application(endpoints, no_page, Guard(settings))
    server = _Server(_config(_with_cors(application, settings.access.origins), settings))
    with _listening(settings) as listener:
        listener.setblocking(False)
        connections = Connections(server, listener)
        serving = asyncio.create_task(server.serve(sockets=[]))  # `connections` accepts, not it
        try:
            async with tasks.add("http").repeating(connections.accept, pause=0):
                yield
        finally:
            listener.close()
            server.should_exit = True
            await serving
            connections.close()


def _config(application: ASGIApp, settings: Settings) -> uvicorn.Config:
    tls = settings.access.tls
    config = uvicorn.Config(
        application,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=int(GRACE),
        ssl_context_factory=None if tls is None else lambda *_: tls.for_http(),
    )
    config.load()
    return config


def _application(endpoints: Sequence[Endpoint], no_page: Endpoint, guard: Guard) -> Starlette:
    async def no_route(request: Request, error: Exception) -> Response:
        """Answer an unknown path or method, behind the same guard as any route."""
        assert isinstance(error, HTTPException)
        is_browsing = request.method == "GET" and "text/html" in request.headers.get("accept", "")
        if is_browsing and not request.url.path.startswith(RPC_PATHS):
            return await guard.answer(no_page, request)
        message = f"{error.detail}. /openapi.json lists the routes and their methods."

        async def respond(request: Request) -> Response:
            code = StatusCode.NOT_FOUND if error.status_code == 404 else StatusCode.UNIMPLEMENTED
            response = as_json(request, Failure(error.status_code, code, message))
            response.headers.update(error.headers or {})
            return response

        return await guard.answer(Endpoint(request.method, "", respond, Role.QUERY), request)

    routes = [guard.route(endpoint) for endpoint in endpoints]
    application = Starlette(routes=routes, exception_handlers={HTTPException: no_route})
    application.router.redirect_slashes = False  # that would answer before the guard
    return application


def _with_cors(application: ASGIApp, origins: Sequence[str]) -> ASGIApp:
    """Add CORS, so that pages of `origins` may call the RPC routes. Cookies are not allowed."""
    if not origins:
        return application
    with_cors = CORSMiddleware(
        application, allow_origins=origins, allow_methods=["POST"], allow_headers=["Authorization"]
    )

    async def route(scope: Scope, receive: Receive, send: Send) -> None:
        chosen = with_cors if scope["path"].startswith(RPC_PATHS) else application
        await chosen(scope, receive, send)

    return route


def _listening(settings: Settings) -> socket.socket:
    address = settings.host, settings.http_port
    try:
        family, *_ = socket.getaddrinfo(*address)[0]
        return socket.create_server(
            address,
            family=family,
            backlog=socket.SOMAXCONN,
            reuse_port=settings.workers > 1,
            dualstack_ipv6=settings.host == "::",  # then IPv4 too, as on the gRPC port
        )
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {settings.http_port}: {error.strerror}. Choose another "
            "--http-port."
        ) from None
