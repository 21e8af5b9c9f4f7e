"""The asyncio client for a nearkin server. It mirrors `client.py`, method for method."""

from collections.abc import AsyncIterator, Callable, Coroutine
from functools import wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import grpc

from nearkin_proto import calls
from nearkin_proto.connection import METHODS, AnyPath, Connection, Options, upload_of

P = ParamSpec("P")
R = TypeVar("R")


def _result(
    make: Callable[Concatenate[str, P], calls.Call[R]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, R]]:
    """Turn a function of `calls` into a client method that awaits the call's result."""

    async def method(self: "AsyncClient", /, *arguments: P.args, **named: P.kwargs) -> R:
        return await self._finish(make(self.model, *arguments, **named))

    return wraps(make)(method)


def _each_reply(
    make: Callable[Concatenate[str, P], calls.Call[R]],
) -> Callable[Concatenate["AsyncClient", P], AsyncIterator[R]]:
    """Turn a function of `calls` into a client method that iterates over streamed replies."""

    def method(self: "AsyncClient", /, *arguments: P.args, **named: P.kwargs) -> AsyncIterator[R]:
        return aiter(self._start(make(self.model, *arguments, **named)))  # type: ignore[no-any-return]

    return wraps(make)(method)


class AsyncClient(Connection[grpc.aio.Channel]):
    """Has the methods of `Client`, to be awaited. Make it inside the event loop that uses it."""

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

    async def upload(self, path: AnyPath) -> str:
        """Send a file, and return the name by which `train` finds it."""
        with Path(path).open("rb") as file:
            return await self._finish(upload_of(path, file))

    async def close(self) -> None:
        for channel in self._channels:
            await channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    def _open(
        self, address: str, credentials: grpc.ChannelCredentials | None, options: Options
    ) -> grpc.aio.Channel:
        if credentials is None:
            return grpc.aio.insecure_channel(address, options)
        return grpc.aio.secure_channel(address, credentials, options)

    async def _finish(self, call: calls.Call[R]) -> R:
        """Make the call and return its result, which for a stream comes from the last reply."""
        answer = self._start(call)
        if not METHODS[call.method].server_streaming:
            return call.take(await answer)
        async for reply in answer:
            result = call.take(reply)
        return result
