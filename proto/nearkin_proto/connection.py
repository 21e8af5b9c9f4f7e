"""How both clients reach a server: TLS, the key, deadlines and retries."""

import copy
import ipaddress
import json
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Generic, Self, TypeVar

import grpc
from google.protobuf.descriptor import MethodDescriptor

from nearkin_proto.calls import Call
from nearkin_proto.v1 import models_pb2, recommender_pb2
from nearkin_proto.v1.models_pb2_grpc import ModelsStub
from nearkin_proto.v1.recommender_pb2_grpc import RecommenderStub

Channel = TypeVar("Channel", grpc.Channel, grpc.aio.Channel)
Options = list[tuple[str, Any]]
AnyPath = str | os.PathLike[str]

METHODS = {
    method.name: method
    for file in (recommender_pb2.DESCRIPTOR, models_pb2.DESCRIPTOR)
    for service in file.services_by_name.values()
    for method in service.methods
}
_IDEMPOTENT = [method for method in METHODS.values() if method.GetOptions().idempotency_level]
_WITHOUT_DEADLINE = "Upload", "Train"  # they take as long as the data needs
_SCHEME_OR_PORT = re.compile(r"^(dns|ipv[46]):(//[^/]*/)?|:\d+$")  # around the host of an address
_MOST_RETRIES = 4  # gRPC allows no more
_CHUNK = 1 << 20  # bytes of an upload in one message
_PING = 15_000  # milliseconds of silence in a call before a ping, and then for its answer


@dataclass(frozen=True)
class Tls:
    """Paths of PEM files. `Tls()` trusts the public authorities."""

    ca: AnyPath | None = None  # the authority that signed the server's certificate
    certificate: AnyPath | None = None  # the client's own, for mutual TLS
    key: AnyPath | None = None

    def credentials(self) -> grpc.ChannelCredentials:
        if (self.certificate is None) != (self.key is None):
            raise ValueError("Mutual TLS needs both a certificate and its key.")
        return grpc.ssl_channel_credentials(
            root_certificates=_content(self.ca),
            private_key=_content(self.key),
            certificate_chain=_content(self.certificate),
        )


class Connection(ABC, Generic[Channel]):
    """The base of `Client` and `AsyncClient`, which holds the channels and starts each call."""

    def __init__(
        self,
        address: str = "127.0.0.1:50051",
        model: str = "default",
        *,
        key: str | None = None,
        tls: Tls | None = None,
        timeout: float | None = 30.0,
        retries: int = 3,
    ) -> None:
        """`key` defaults to NEARKIN_API_KEY, and "" sends none.

        `timeout` is the seconds that a call may take with all its retries; uploads and training
        have no deadline. A call is retried only if it is safe to repeat, and was UNAVAILABLE.
        """
        if not 0 <= retries <= _MOST_RETRIES:
            raise ValueError(f"retries must be from 0 to {_MOST_RETRIES}; got {retries}.")
        key = _checked_key(key)
        self.model = model
        self.timeout = timeout
        self.metadata = (("authorization", f"Bearer {key}"),) if key else ()
        credentials = None if tls is None else tls.credentials()
        # Clients would otherwise share one connection, and so one of a server's workers.
        options: Options = [("grpc.use_local_subchannel_pool", 1), *_network_options(address)]

        # gRPC sets retries per channel. The first channel retries only idempotent methods. The
        # second retries all, for calls whose content makes them safe, and connects on first use.
        usual = self._open(address, credentials, options + _retry_options(_IDEMPOTENT, retries))
        retry_all = _retry_options(METHODS.values(), retries)
        repeating = self._open(address, credentials, options + retry_all)
        self._channels: list[Channel] = [usual, repeating]

        self.recommender: Any = RecommenderStub(usual)  # the plain stubs; pass them `metadata`
        self.models: Any = ModelsStub(usual)
        # The stubs' methods by name.
        self._usual: dict[str, Any] = vars(self.recommender) | vars(self.models)
        self._repeating: dict[str, Any] = vars(RecommenderStub(repeating))

    def within(self, seconds: float | None) -> Self:
        """The same connection with another deadline: `client.within(0.05).recommend(user)`."""
        client = copy.copy(self)
        client.timeout = seconds
        return client

    @abstractmethod
    def _open(
        self, address: str, credentials: grpc.ChannelCredentials | None, options: Options
    ) -> Channel: ...

    def _start(self, call: Call[object]) -> Any:
        """Start a call, and return gRPC's own result: a reply, an awaitable or a stream."""
        methods = self._repeating if call.is_repeatable else self._usual
        method = methods[call.method]
        timeout = None if call.method in _WITHOUT_DEADLINE else self.timeout
        return method(call.request, timeout=timeout, metadata=self.metadata)


def upload_of(path: AnyPath, file: IO[bytes]) -> Call[str]:
    """The Upload call for a file: a message with its name, then its content in chunks."""

    def chunks() -> Iterator[models_pb2.UploadRequest]:
        yield models_pb2.UploadRequest(name=Path(path).name)
        while chunk := file.read(_CHUNK):
            yield models_pb2.UploadRequest(chunk=chunk)

    return Call("Upload", chunks(), lambda reply: reply.data)


def _content(path: AnyPath | None) -> bytes | None:
    return Path(path).read_bytes() if path else None


def _checked_key(key: str | None) -> str:
    if key is None:
        key = os.environ.get("NEARKIN_API_KEY", "")
    key = key.strip()
    if not (key.isascii() and key.isprintable()):  # gRPC's own complaint would show the key
        raise ValueError("The key must be printable ASCII.")
    return key


def _network_options(address: str) -> Options:
    """Channel options for proxies and keepalive.

    Pings end a call whose server has frozen or vanished, even a call without a deadline.
    """
    return [
        ("grpc.enable_http_proxy", int(not _is_this_machine(address))),
        ("grpc.keepalive_time_ms", _PING),
        ("grpc.keepalive_timeout_ms", _PING),
        ("grpc.http2.ping_timeout_ms", _PING),
        ("grpc.http2.max_pings_without_data", 0),  # no limit
    ]


def _is_this_machine(address: str) -> bool:
    """Whether the address is local, and must bypass a proxy, which would take it for its own."""
    host = _SCHEME_OR_PORT.sub("", address.lower()).strip("[].")
    try:
        number = ipaddress.ip_address(host)
    except ValueError:
        return host.rpartition(".")[2] == "localhost"
    return number.is_loopback or number.is_unspecified


def _retry_options(methods: Iterable[MethodDescriptor], retries: int) -> Options:
    """Channel options that retry `methods` when the status is UNAVAILABLE.

    A full queue is not retried: that would add to the load which filled it.
    """
    policy = {
        "maxAttempts": retries + 1,
        "initialBackoff": "0.1s",
        "maxBackoff": "2s",
        "backoffMultiplier": 3,
        "retryableStatusCodes": ["UNAVAILABLE"],
    }
    names = [{"service": one.containing_service.full_name, "method": one.name} for one in methods]
    config = {"methodConfig": [{"name": names, "retryPolicy": policy}] if retries else []}
    return [
        ("grpc.service_config", json.dumps(config)),
        # By default a channel waits 1 to 120 seconds to reconnect, which outlasts the retries.
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 1000),
    ]
