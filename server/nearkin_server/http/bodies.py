"""Reads the body of an HTTP request into a protobuf message, within limits of size and time."""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from google.protobuf import json_format
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import Message
from starlette.requests import ClientDisconnect, Request

from nearkin.errors import InputError
from nearkin_server.access.connections import SECONDS_OF_SILENCE
from nearkin_server.http.mistakes import first_mistake
from nearkin_server.large_messages import converted
from nearkin_server.statuses import TooLargeError

LARGEST_BODY = 4 << 20  # bytes, as for a gRPC message
_NO_CANDIDATES = re.compile(rb'"candidates"\s*:\s*\[\s*\]')


async def read_body(request: Request, largest: int = LARGEST_BODY) -> bytes:
    body = bytearray()
    async with _awaiting_body():
        async for chunk in request.stream():
            body += chunk
            if len(body) > largest:
                raise TooLargeError(
                    f"The body is larger than {largest:,} bytes. Send less at a time."
                )
    return bytes(body)


async def read_message(request: Request, request_type: type[Message]) -> Message:
    """The body is JSON whatever its content type says, so that `curl -d` will do."""
    body = (await read_body(request)).strip() or b"{}"
    return await converted(lambda body: _parse(body, request_type), body)


async def read_stream(request: Request, request_type: type[Message]) -> AsyncIterator[Message]:
    """The messages of an upload. The query string is the first, and each chunk of body another."""
    parameters = json.dumps(dict(request.query_params)).encode()
    yield _parse(parameters, request_type)
    name = payload_field(request_type.DESCRIPTOR).name  # type: ignore[arg-type]
    chunks = request.stream()
    while True:
        async with _awaiting_body():
            chunk = await anext(chunks, None)
        if chunk is None:
            return
        yield request_type(**{name: chunk})


def payload_field(streamed: Descriptor) -> FieldDescriptor:
    """The field of an upload's message that carries the uploaded bytes."""
    return next(field for field in streamed.fields if field.type == field.TYPE_BYTES)


def _parse(body: bytes, request_type: type[Message]) -> Message:
    try:
        if not body.startswith(b"{"):  # protobuf would take [] or "" for an empty message
            raise json_format.ParseError("It must be a JSON object.")
        message = json_format.Parse(body, request_type())
    except (json_format.ParseError, UnicodeError) as error:
        mistake = first_mistake(body, request_type.DESCRIPTOR)  # type: ignore[arg-type]
        if mistake is not None:
            raise InputError(mistake) from None
        cause = " ".join(str(error).split())
        raise InputError(f"The request is not a {request_type.DESCRIPTOR.name}. {cause}") from None
    if b'"only"' in body or _NO_CANDIDATES.search(body):  # only then is a second parse needed
        _keep_empty_lists(json.loads(body), message)
    return message


def _keep_empty_lists(fields: dict[str, Any], message: Any) -> None:
    """`"only": []` allows no item, but in a message an empty list is an absent one.

    So it becomes an id that no item has, as in the clients. The same goes for `candidates`.
    """
    if fields.get("only") == []:
        message.only.append("")
    if fields.get("candidates") == []:
        message.candidates.add()
    for place, request in enumerate(fields.get("requests") or ()):
        if isinstance(request, dict):
            _keep_empty_lists(request, message.requests[place])


@asynccontextmanager
async def _awaiting_body() -> AsyncIterator[None]:
    """Limits the wait inside the block, and reports a slow or lost client as an `InputError`."""
    try:
        async with asyncio.timeout(SECONDS_OF_SILENCE):
            yield
    except TimeoutError:
        raise InputError(
            f"The body did not arrive within {SECONDS_OF_SILENCE:g} seconds. Send it again."
        ) from None
    except ClientDisconnect:
        raise InputError("The connection closed before the body ended. Send it again.") from None
