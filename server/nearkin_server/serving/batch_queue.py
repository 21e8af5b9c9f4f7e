"""A thread with a bounded queue, which takes all that is waiting as one batch."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

from threadpoolctl import threadpool_limits

from nearkin_server.statuses import ExhaustedError

A = TypeVar("A")
R = TypeVar("R")

_LARGEST_BATCH = 32

# gRPC hands over its waiting calls one by one, so a busy queue would take them in twos and threes.
_BUSY, _GOOD_BATCH, _PAUSE = 16, 32, 0.001  # batches on end; requests; seconds


class _Waiting(NamedTuple):
    work: Callable[[list[Any]], Sequence[Any]]
    argument: Any
    result: asyncio.Future[Any]


class BatchQueue:
    """Runs work off the event loop, one piece at a time. It waits only when it cannot keep up.

    Work whose caller has gone, as at a deadline, is dropped when its turn comes.
    """

    def __init__(self, name: str, capacity: int) -> None:
        self._name, self._capacity = name, capacity
        self._on_end = 0  # batches since it was last idle
        self._waiting: list[_Waiting] = []
        self._busy = False
        # Workers are the way to more cores, so FAISS and BLAS get no threads of their own.
        # This also starts the thread, so that a later shortage cannot break the queue for good.
        self._thread = ThreadPoolExecutor(1, name)
        self._thread.submit(threadpool_limits, 1).result()

    def admit(self) -> None:
        """Refuse a new request if the queue is full. The server's own work need not ask."""
        if len(self._waiting) >= self._capacity:
            raise ExhaustedError(f"The server's {self._name} queue is full. Try again shortly.")

    def batched(self, work: Callable[[list[A]], Sequence[R]], argument: A) -> asyncio.Future[R]:
        """`work([argument])[0]`, in one call with the others that wait for an equal `work`."""
        loop = asyncio.get_running_loop()
        waiting = _Waiting(work, argument, loop.create_future())
        self._waiting.append(waiting)
        if not self._busy:
            self._busy = True
            loop.call_soon(self._start, loop)
        return waiting.result

    def run(self, work: Callable[[], R]) -> asyncio.Future[R]:
        return self.batched(lambda _: [work()], None)

    def close(self) -> None:
        self._waiting.clear()
        self._thread.shutdown()

    def _gather(self, loop: asyncio.AbstractEventLoop, before: int = -1) -> None:
        """Start the next batch once it is a good one, or has stopped growing."""
        if before < len(self._waiting) < _GOOD_BATCH:
            loop.call_later(_PAUSE, self._gather, loop, len(self._waiting))
            return
        if len(self._waiting) < _GOOD_BATCH / 4:  # the callers are few, so waiting does not pay
            self._on_end = 0
        self._start(loop)

    def _start(self, loop: asyncio.AbstractEventLoop) -> None:
        batch = self._waiting[:_LARGEST_BATCH]
        del self._waiting[:_LARGEST_BATCH]
        self._busy, self._on_end = bool(batch), self._on_end + 1 if batch else 0
        if batch:
            self._thread.submit(self._work, loop, batch)

    def _work(self, loop: asyncio.AbstractEventLoop, batch: list[_Waiting]) -> None:
        groups = defaultdict(list)
        for waiting in batch:
            groups[waiting.work].append(waiting)
        outcomes = [outcome for group in groups.values() for outcome in _outcomes(group)]
        loop.call_soon_threadsafe(self._finish, loop, outcomes)

    def _finish(
        self, loop: asyncio.AbstractEventLoop, outcomes: list[tuple[_Waiting, object]]
    ) -> None:
        for waiting, outcome in outcomes:
            if waiting.result.cancelled():
                continue
            if isinstance(outcome, Exception):
                waiting.result.set_exception(outcome)
            else:
                waiting.result.set_result(outcome)
        (self._gather if self._on_end >= _BUSY else self._start)(loop)


def _outcomes(group: list[_Waiting]) -> list[tuple[_Waiting, object]]:
    """Each one's result or error. One that fails does not fail the others."""
    wanted = [waiting for waiting in group if not waiting.result.cancelled()]
    if not wanted:
        return []
    try:
        results = wanted[0].work([waiting.argument for waiting in wanted])
        return list(zip(wanted, results, strict=True))
    except Exception as error:
        if len(wanted) == 1:
            return [(wanted[0], error)]
        return [outcome for waiting in wanted for outcome in _outcomes([waiting])]
