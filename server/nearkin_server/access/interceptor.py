"""The key check of the gRPC port."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor

from nearkin.errors import NearkinError
from nearkin_server.access.keys import Keys, Role
from nearkin_server.access.permissions import require, role_needed
from nearkin_server.statuses import status_of

_STANDARD_METHODS = {
    "/grpc.health.v1.Health/Check": Role.STRANGER,
    "/grpc.health.v1.Health/Watch": Role.STRANGER,
    # Clients try v1 first, and go on to v1alpha only if they are told that it is not implemented.
    "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo": Role.QUERY,
    "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo": Role.QUERY,
}


class KeyCheck(grpc.aio.ServerInterceptor):
    """Stands before every method, so a stranger's message is never parsed.

    A method that it has not been told of is for admins.
    """

    def __init__(
        self,
        keys: Keys,
        methods: Iterable[MethodDescriptor],
        refused: Callable[[MethodDescriptor, Exception], object],
    ) -> None:
        self._keys, self._refused = keys, refused
        self._methods = {f"/{m.containing_service.full_name}/{m.name}": m for m in methods}
        self._needed = _STANDARD_METHODS | {p: role_needed(m) for p, m in self._methods.items()}

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> Any:
        path, headers = handler_call_details.method, dict(handler_call_details.invocation_metadata)
        role = self._keys.role_of_bearer(str(headers.get("authorization", "")))
        try:
            require(self._needed.get(path, Role.ADMIN), role)
        except NearkinError as error:
            if path in self._methods:
                self._refused(self._methods[path], error)
            return _refusal(*status_of(error))
        return await continuation(handler_call_details)


def _refusal(code: grpc.StatusCode, message: str) -> "grpc.RpcMethodHandler[Any, Any]":
    async def abort(requests: object, context: grpc.aio.ServicerContext[Any, Any]) -> None:
        await context.abort(code, message)

    return grpc.stream_stream_rpc_method_handler(abort)  # on the wire, every call is of this kind
