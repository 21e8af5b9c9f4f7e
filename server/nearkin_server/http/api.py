"""Serves the RPC handlers as JSON over HTTP: `SimilarItems` is `POST /v1/similar-items`."""

import json
import re
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from functools import partial

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from nearkin.errors import NearkinError
from nearkin_server.access.permissions import role_needed
from nearkin_server.http.bodies import read_message, read_stream
from nearkin_server.http.failures import Failure
from nearkin_server.http.guard import Endpoint
from nearkin_server.http.json_writing import to_json
from nearkin_server.large_messages import converted
from nearkin_server.monitoring.calls import CallMetrics
from nearkin_server.services.rpcs import Rpc

JSON = "application/json"
JSON_LINES = "application/x-ndjson"


def path_of(method: MethodDescriptor) -> str:
    version = method.containing_service.file.package.rpartition(".")[2]  # v1, of nearkin.v1
    hyphenated = re.sub(r"\B(?=[A-Z])", "-", method.name).lower()
    return f"/{version}/{hyphenated}"


def rpc_endpoint(rpc: Rpc, metrics: CallMetrics) -> Endpoint:
    """The route of one RPC. It calls the same handler as gRPC, and counts in the same metrics."""
    method = rpc.method
    request_type = rpc.request_type
    handler = metrics.watched(rpc, "http").handler
    refused = partial(metrics.refused, "http", method)

    async def receive(request: Request) -> Message | AsyncIterator[Message]:
        if method.client_streaming:
            return read_stream(request, request_type)
        try:
            message = await read_message(request, request_type)
            request.state.caller.confine(message)  # a user's token may act only for that user
            return message
        except NearkinError as error:
            refused(error)
            raise

    async def respond(request: Request) -> Response:
        answer = handler(await receive(request))
        if not method.server_streaming:
            reply = await answer
            return Response(await converted(to_json, reply), media_type=JSON)
        first = await anext(answer, None)  # until then, an error can still set the status
        return StreamingResponse(_lines(first, answer), media_type=JSON_LINES)

    return Endpoint("POST", path_of(method), respond, role_needed(method), refused=refused)


async def _lines(first: Message | None, rest: AsyncGenerator[Message, None]) -> AsyncIterator[str]:
    """A line for each reply. If the stream fails, its last line is the error."""
    async with aclosing(rest):
        if first is not None:
            yield await converted(to_json, first)
        try:
            async for reply in rest:
                yield await converted(to_json, reply)
        except Exception as error:
            yield json.dumps(Failure.of(error).body) + "\n"
