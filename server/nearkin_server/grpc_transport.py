"""Serves the RPC handlers over gRPC, along with the standard health and reflection services."""

from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from nearkin.errors import InputError
from nearkin_server.access.connections import SECONDS_OF_SILENCE, SECONDS_TO_GREET, most_connections
from nearkin_server.access.interceptor import KeyCheck
from nearkin_server.monitoring.calls import CallMetrics
from nearkin_server.monitoring.health import Health
from nearkin_server.services.rpcs import Rpc
from nearkin_server.settings import Settings
from nearkin_server.statuses import status_of

GRACE = 5.0  # seconds for the calls under way to finish when the server stops

_Context = grpc.aio.ServicerContext[Any, Any]


@asynccontextmanager
async def serving_grpc(
    rpcs: Sequence[Rpc], settings: Settings, metrics: CallMetrics, health_service: Health
) -> AsyncIterator[None]:
    """Serve the gRPC port inside the block."""
    keys = settings.access.keys
    key_check = KeyCheck(keys, (rpc.method for rpc in rpcs), partial(metrics.refused, "grpc"))
    interceptors = [key_check] if keys.admin else []
    server = grpc.aio.server(interceptors=interceptors, options=_options(settings))
    _add_services(server, [metrics.watched(rpc, "grpc") for rpc in rpcs], health_service)
    _listen(server, settings)
    await server.start()
    try:
        yield
    finally:
        await health_service.enter_graceful_shutdown()
        await server.stop(GRACE)


def _add_services(server: grpc.aio.Server, rpcs: Sequence[Rpc], health_service: Health) -> None:
    services: dict[str, dict[str, grpc.RpcMethodHandler[Any, Any]]] = defaultdict(dict)
    for rpc in rpcs:
        services[rpc.method.containing_service.full_name][rpc.method.name] = _method_handler(rpc)
    for name, methods in services.items():
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(name, methods)])
    health_pb2_grpc.add_HealthServicer_to_server(health_service, server)
    reflected = *services, health.SERVICE_NAME, reflection.SERVICE_NAME
    reflection.enable_server_reflection(reflected, server)


def _listen(server: grpc.aio.Server, settings: Settings) -> None:
    tls = settings.access.tls
    try:
        if tls is None:
            server.add_insecure_port(settings.address)
        else:
            server.add_secure_port(settings.address, tls.for_grpc())
    except RuntimeError:
        raise InputError(f"Cannot listen on {settings.address}. Choose another --port.") from None


def _options(settings: Settings) -> list[tuple[str, int]]:
    silence_ms = int(1000 * SECONDS_OF_SILENCE)
    return [
        # By default gRPC would silently share its port with any other server.
        ("grpc.so_reuseport", int(settings.workers > 1)),
        ("grpc.max_allowed_incoming_connections", most_connections()),
        ("grpc.server_handshake_timeout_ms", int(1000 * SECONDS_TO_GREET)),
        ("grpc.max_connection_idle_ms", 10 * silence_ms),  # a client reconnects by itself
        ("grpc.keepalive_time_ms", silence_ms),  # a ping ends the calls of a client that vanished
        ("grpc.http2.max_pings_without_data", 0),  # no limit on its own pings
        ("grpc.http2.max_ping_strikes", 0),  # nor on a client's
    ]


def _method_handler(rpc: Rpc) -> "grpc.RpcMethodHandler[Any, Any]":
    """Wrap an RPC's handler for gRPC, turning its errors into statuses.

    gRPC cancels a handler at its deadline, which drops the work that the handler has queued.
    """

    async def one_reply(request: Any, context: _Context) -> Any:
        try:
            return await rpc.handler(request)
        except Exception as error:
            await context.abort(*status_of(error))

    async def many_replies(request: Any, context: _Context) -> AsyncIterator[Any]:
        try:
            async for reply in rpc.handler(request):
                yield reply
        except Exception as error:
            await context.abort(*status_of(error))

    codecs = rpc.request_type.FromString, rpc.response_type.SerializeToString
    if rpc.method.server_streaming:
        return grpc.unary_stream_rpc_method_handler(many_replies, *codecs)
    if rpc.method.client_streaming:
        return grpc.stream_unary_rpc_method_handler(one_reply, *codecs)
    return grpc.unary_unary_rpc_method_handler(one_reply, *codecs)
