"""The gRPC interceptor that checks each call's key or token. `http/guard.py` does so for HTTP."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import aclosing
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor

from nearkin.errors import NearkinError
from nearkin_server.access.callers import Caller, caller_of
from nearkin_server.access.keys import Keys, Role
from nearkin_server.access.permissions import require, role_needed
from nearkin_server.statuses import status_of

_STANDARD_METHODS = {
    "/grpc.health.v1.Health/Check": Role.UNAUTHENTICATED,
    "/grpc.health.v1.Health/Watch": Role.UNAUTHENTICATED,
    # Clients try v1 first, and go on to v1alpha only if they are told that it is not implemented.
    "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo": Role.QUERY,
    "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo": Role.QUERY,
}

_Context = grpc.aio.ServicerContext[Any, Any]


class KeyCheck(grpc.aio.ServerInterceptor):
    """Checks the caller's role before every method, so an unauthenticated message is never parsed.

    An unknown method needs the admin role. `refused` is told of each refused call to one of
    `methods`.
    """

    def __init__(
        self,
        keys: Keys,
        methods: Iterable[MethodDescriptor],
        refused: Callable[[MethodDescriptor, Exception], object],
    ) -> None:
        self._keys = keys
        self._refused = refused
        self._methods = {_path_of(method): method for method in methods}
        own_methods = {path: role_needed(method) for path, method in self._methods.items()}
        self._needed = _STANDARD_METHODS | own_methods

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> Any:
        path = handler_call_details.method
        headers = dict(handler_call_details.invocation_metadata)
        try:
            caller = caller_of(str(headers.get("authorization", "")), self._keys)
            require(self._needed.get(path, Role.ADMIN), caller.role)
        except NearkinError as error:
            return _refusal(*self._note_refusal(path, error))
        handler = await continuation(handler_call_details)
        return self._confined(handler, path, caller) if caller.role is Role.USER else handler

    def _confined(self, handler: Any, path: str, caller: Caller) -> Any:
        """Wrap a handler so that a token bearer's request goes through `Caller.confine` first."""

        async def confine(request: Any, context: _Context) -> None:
            try:
                caller.confine(request)
            except NearkinError as error:
                await context.abort(*self._note_refusal(path, error))

        async def one_reply(request: Any, context: _Context) -> Any:
            await confine(request, context)
            return await handler.unary_unary(request, context)

        async def many_replies(request: Any, context: _Context) -> AsyncIterator[Any]:
            await confine(request, context)
            async with aclosing(handler.unary_stream(request, context)) as replies:
                async for reply in replies:
                    yield reply

        codecs = handler.request_deserializer, handler.response_serializer
        if handler.response_streaming:
            return grpc.unary_stream_rpc_method_handler(many_replies, *codecs)
        return grpc.unary_unary_rpc_method_handler(one_reply, *codecs)

    def _note_refusal(self, path: str, error: NearkinError) -> tuple[grpc.StatusCode, str]:
        """Report a refusal to `refused`, and return its gRPC status and message."""
        if path in self._methods:
            self._refused(self._methods[path], error)
        return status_of(error)


def _path_of(method: MethodDescriptor) -> str:
    return f"/{method.containing_service.full_name}/{method.name}"


def _refusal(code: grpc.StatusCode, message: str) -> "grpc.RpcMethodHandler[Any, Any]":
    """A handler that ends the call with this status, and reads no message."""

    async def abort(requests: object, context: _Context) -> None:
        await context.abort(code, message)

    return grpc.stream_stream_rpc_method_handler(abort)  # on the wire, every call is of this kind
