"""Prometheus metrics and log lines for each RPC call, by gRPC, HTTP or the console."""

import logging
import os
from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import replace
from functools import cache
from time import perf_counter
from typing import Any

from google.protobuf.descriptor import MethodDescriptor
from grpc import StatusCode
from prometheus_client import CollectorRegistry, Counter, Histogram, disable_created_metrics
from prometheus_client.multiprocess import MultiProcessCollector

from nearkin_proto.v1 import recommender_pb2 as pb
from nearkin_server.access.keys import Role
from nearkin_server.access.permissions import role_needed
from nearkin_server.monitoring.sharing import FOLDER_VARIABLE
from nearkin_server.services.rpcs import Rpc
from nearkin_server.statuses import code_of

_BUCKETS = 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10  # seconds
_SOURCES = {
    number: name.removeprefix("SOURCE_").lower() for name, number in pb.Source.items() if number
}

_log = logging.getLogger(__name__)


class CallMetrics:
    """One worker's counters. Its `registry` reports those of all the workers."""

    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        own: CollectorRegistry | None = self.registry
        if FOLDER_VARIABLE in os.environ:
            MultiProcessCollector(self.registry)  # type: ignore[no-untyped-call]
            own = None
        self.own_registry = own  # where metrics register; None if workers share metric files
        call = ["method", "transport"]
        requests = Counter("nearkin_requests", "Calls, by status.", [*call, "code"], registry=own)
        seconds = Histogram(
            "nearkin_request_duration_seconds",
            "Time from a parsed request to its last reply.",
            call,
            buckets=_BUCKETS,
            registry=own,
        )
        self._lists = Counter(
            "nearkin_recommendations",
            "Lists answered. The source `popular` is the fallback.",
            ["model", "source"],
            registry=own,
        )
        events = Counter("nearkin_events", "Events recorded.", ["model"], registry=own)
        # `labels` takes a lock and checks its arguments, which costs more than the counting.
        self._requests = cache(requests.labels)
        self._seconds = cache(seconds.labels)
        self._events = cache(events.labels)
        self._lists_by_source = cache(self._every_source)

    def watched(self, rpc: Rpc, transport: str) -> Rpc:
        """Wrap an RPC's handler so that each call is counted, timed and logged."""
        name = rpc.method.name
        handler = rpc.handler
        # What only an admin may do is rare, and worth a record.
        level = logging.INFO if role_needed(rpc.method) is Role.ADMIN else logging.DEBUG

        def ended(request: Any, code: str, started: float) -> None:
            seconds = perf_counter() - started
            self._requests(name, transport, code).inc()
            self._seconds(name, transport).observe(seconds)
            if _log.isEnabledFor(level):
                facts: dict[str, object] = {"seconds": round(seconds, 6)}
                if hasattr(request, "model"):
                    facts["model"] = request.model[:64] or "default"
                _log_call(level, name, transport, code, facts)

        async def one_reply(request: Any) -> Any:
            code = "OK"
            started = perf_counter()
            try:
                return self._count_reply(request, await handler(request))
            except BaseException as error:
                code = _status_name(error)
                raise
            finally:
                ended(request, code, started)

        async def many_replies(request: Any) -> AsyncIterator[Any]:
            code = "OK"
            started = perf_counter()
            try:
                async with aclosing(handler(request)) as replies:
                    async for reply in replies:
                        yield self._count_reply(request, reply)
            except BaseException as error:
                code = _status_name(error)
                raise
            finally:
                ended(request, code, started)

        return replace(rpc, handler=many_replies if rpc.method.server_streaming else one_reply)

    def refused(self, transport: str, method: MethodDescriptor, error: Exception) -> None:
        """Count a call that was refused before its handler.

        Anyone can make such calls, so they are logged only at the debug level.
        """
        code = code_of(error).name
        self._requests(method.name, transport, code).inc()
        _log_call(logging.DEBUG, method.name, transport, code, {})

    def _count_reply(self, request: Any, reply: Any) -> Any:
        """Count a reply's list or recorded events by model, and return the reply.

        Only successful calls get here, so a caller cannot create labels with made-up model names.
        """
        if type(reply) is pb.RecommendResponse:
            self._lists_by_source(request.model or "default")[reply.source].inc()
        elif type(reply) is pb.RecordEventsResponse:
            self._events(request.model or "default").inc(reply.recorded)
        return reply

    def _every_source(self, model: str) -> dict[int, Counter]:
        """Create all of a model's source counters at once, so that unused ones read 0."""
        return {number: self._lists.labels(model, name) for number, name in _SOURCES.items()}


def _status_name(error: BaseException) -> str:
    """The name of the status of a call that raised `error`.

    A handler is cancelled when its caller disconnects or its deadline passes.
    """
    return (code_of(error) if isinstance(error, Exception) else StatusCode.CANCELLED).name


def _log_call(level: int, method: str, transport: str, code: str, facts: dict[str, Any]) -> None:
    extra = {"method": method, "transport": transport, "code": code, **facts}
    _log.log(level, "%s by %s: %s.", method, transport, code, extra=extra)
