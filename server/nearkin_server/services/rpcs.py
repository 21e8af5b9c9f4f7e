"""Pairs each method of the `.proto` services with its handler, as a list of `Rpc`s.

gRPC, the JSON API and the console's buttons are all built from that one list.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass


class Service(Protocol):
    """Has a handler `similar_items` for its descriptor's method `SimilarItems`, and so on."""

    descriptor: Any


@dataclass(frozen=True)
class Rpc:
    """A handler takes a message and returns one; a stream, either way, is an async iterator.

    It raises core's errors, which `statuses.status_of` translates.
    """

    method: MethodDescriptor
    handler: Callable[[Any], Any]

    @property
    def request_type(self) -> type[Message]:
        return GetMessageClass(self.method.input_type)

    @property
    def response_type(self) -> type[Message]:
        return GetMessageClass(self.method.output_type)


def rpcs_of(*services: Service) -> list[Rpc]:
    return [
        Rpc(method, getattr(service, re.sub(r"\B(?=[A-Z])", "_", method.name).lower()))
        for service in services
        for method in service.descriptor.methods
    ]
