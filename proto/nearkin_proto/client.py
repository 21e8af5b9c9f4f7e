"""The blocking gRPC client for a nearkin server. `calls.py` builds each method's request."""

from collections.abc import Callable, Iterator
from functools import wraps
from pathlib import Path
from typing import Concatenate, ParamSpec, Self, TypeVar

import grpc

from nearkin_proto import calls
from nearkin_proto.connection import METHODS, AnyPath, Connection, Options, upload_of

P = ParamSpec("P")
R = TypeVar("R")


def _result(
    make: Callable[Concatenate[str, P], calls.Call[R]],
) -> Callable[Concatenate["Client", P], R]:
    """Turn a function of `calls` into a client method that returns the call's result."""

    def method(self: "Client", /, *arguments: P.args, **named: P.kwargs) -> R:
        return self._finish(make(self.model, *arguments, **named))

    return wraps(make)(method)


def _each_reply(
    make: Callable[Concatenate[str, P], calls.Call[R]],
) -> Callable[Concatenate["Client", P], Iterator[R]]:
    """Turn a function of `calls` into a client method that iterates over streamed replies."""

    def method(self: "Client", /, *arguments: P.args, **named: P.kwargs) -> Iterator[R]:
        replies: Iterator[R] = self._start(make(self.model, *arguments, **named))
        return replies

    return wraps(make)(method)


class Client(Connection[grpc.Channel]):
    """Calls one model of a server. Replies are protobuf messages; errors are `grpc.RpcError`."""

    recommend_batch = _each_reply(calls.recommend_batch)
    recommend = _result(calls.recommend)
    similar_items = _result(calls.similar_items)
    audience = _result(calls.audience)
    similar_users = _result(calls.similar_users)
    score = _result(calls.score)
    get_vectors = _result(calls.get_vectors)
    get_items = _result(calls.get_items)
    list_items = _result(calls.list_items)
    record_events = _result(calls.record_events)
    upsert_items = _result(calls.upsert_items)
    upsert_users = _result(calls.upsert_users)
    get_user = _result(calls.get_user)
    delete_user = _result(calls.delete_user)
    merge_users = _result(calls.merge_users)
    train = _result(calls.train)
    get_job = _result(calls.get_job)
    cancel_job = _result(calls.cancel_job)
    list_models = _result(calls.list_models)
    list_methods = _result(calls.list_methods)
    promote = _result(calls.promote)
    rollback = _result(calls.rollback)
    delete_model = _result(calls.delete_model)
    start_experiment = _result(calls.start_experiment)
    get_experiment = _result(calls.get_experiment)
    stop_experiment = _result(calls.stop_experiment)
    set_placements = _result(calls.set_placements)
    get_placements = _result(calls.get_placements)
    get_placement_report = _result(calls.get_placement_report)

    def upload(self, path: AnyPath) -> str:
        """Send a file, and return the name by which `train` finds it."""
        with Path(path).open("rb") as file:
            return self._finish(upload_of(path, file))

    def close(self) -> None:
        for channel in self._channels:
            channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _open(
        self, address: str, credentials: grpc.ChannelCredentials | None, options: Options
    ) -> grpc.Channel:
        if credentials is None:
            return grpc.insecure_channel(address, options)
        return grpc.secure_channel(address, credentials, options)

    def _finish(self, call: calls.Call[R]) -> R:
        """Make the call and return its result, which for a stream comes from the last reply."""
        answer = self._start(call)
        if not METHODS[call.method].server_streaming:
            return call.take(answer)
        for reply in answer:
            result = call.take(reply)
        return result
