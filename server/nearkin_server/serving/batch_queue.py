"""Dynamic batching: a thread with a bounded queue, which runs the waiting requests as a batch.

A worker has one such queue for each kind of work, such as ranking, writing and loading.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter
from typing import Any, NamedTuple, TypeVar

from nearkin.threads import limit_threads
from nearkin_server.statuses import ExhaustedError

A = TypeVar("A")
R = TypeVar("R")

_LARGEST_BATCH = 32  # requests
_WORTH_A_PAUSE = 8  # the fewest callers for which it pays to wait until a batch has filled

# gRPC hands over its waiting calls one by one, so a busy queue would take them in twos and threes.
_BATCHES_UNTIL_PAUSING = 16  # batches in a row, after which the queue pauses to let each batch fill
_PAUSE = 0.002  # seconds

# The seconds for which the event loop may be held up: for each request, and for a whole batch.
_QUICK = 0.005
_LONGEST_ON_LOOP = 0.05
_TURNS_ON_LOOP = 24  # then one runs in the thread, which reveals how many callers there are


class _Waiting(NamedTuple):
    work: Callable[[list[Any]], Sequence[Any]]
    argument: Any
    result: asyncio.Future[Any]


_Outcomes = list[tuple[_Waiting, object]]  # each one's result or error


class BatchQueue:
    """Runs work in one thread, off the event loop, a batch at a time.

    Work starts at once, unless the callers have lately been many. Then the queue pauses to let a
    batch fill. Work whose caller has gone, as at a deadline, is dropped when its turn comes.

    Handing a request to the thread and back costs as much as the request itself, and the thread and
    the event loop slow each other by competing for the GIL. So with `may_use_loop`, quick work runs
    on the loop where few would wait for it: for a lone caller, or a batch that holds every caller.
    """

    def __init__(self, name: str, capacity: int, *, may_use_loop: bool = False) -> None:
        self._name = name
        self._capacity = capacity
        self._may_use_loop = may_use_loop
        self._turns_on_loop = 0  # batches that may still run on the event loop
        self._batches_in_a_row = 0  # since it was last idle
        self._expected = 0  # requests that the next batch should wait for
        self._waiting: list[_Waiting] = []
        self._busy = False
        # Workers are the way to more cores, so FAISS and BLAS get no threads of their own.
        # This also starts the thread, so that a later shortage cannot break the queue for good.
        self._thread = ThreadPoolExecutor(1, name)
        self._thread.submit(limit_threads).result()
        if may_use_loop:
            limit_threads()

    def admit(self) -> None:
        """Refuse a new request if the queue is full. The server's own work skips this check."""
        if len(self._waiting) >= self._capacity:
            raise ExhaustedError(f"The server's {self._name} queue is full. Try again shortly.")

    def batched(self, work: Callable[[list[A]], Sequence[R]], argument: A) -> asyncio.Future[R]:
        """Queue `work([argument])[0]`. Waiting calls with an equal `work` are merged into one."""
        loop = asyncio.get_running_loop()
        waiting = _Waiting(work, argument, loop.create_future())
        self._waiting.append(waiting)
        if not self._busy:
            self._busy = True
            loop.call_soon(self._start_when_filled, loop)
        return waiting.result

    def run(self, work: Callable[[], R]) -> asyncio.Future[R]:
        """Queue work that is not merged with any other."""
        return self.batched(lambda _: [work()], None)

    def close(self) -> None:
        self._waiting.clear()
        self._thread.shutdown()

    def _start_when_filled(self, loop: asyncio.AbstractEventLoop, before: int = 0) -> None:
        """Start the next batch once it is full, or has stopped growing since it had `before`."""
        if before < len(self._waiting) < self._expected:
            loop.call_later(_PAUSE, self._start_when_filled, loop, len(self._waiting))
            return
        if 0 < len(self._waiting) < _WORTH_A_PAUSE <= self._expected:  # the callers have become few
            self._expected = 0
            self._batches_in_a_row = 0
        self._start(loop)

    def _start(self, loop: asyncio.AbstractEventLoop) -> None:
        batch = self._waiting[:_LARGEST_BATCH]
        del self._waiting[:_LARGEST_BATCH]
        self._busy = bool(batch)
        self._batches_in_a_row = self._batches_in_a_row + 1 if batch else 0
        if self._turns_on_loop and (len(batch) == 1 or len(batch) >= _WORTH_A_PAUSE):
            self._work_on_loop(loop, batch)
        elif batch:
            self._thread.submit(self._work_in_thread, loop, batch)

    def _work_on_loop(self, loop: asyncio.AbstractEventLoop, batch: list[_Waiting]) -> None:
        outcomes, is_quick = _timed_outcomes(batch)
        self._turns_on_loop = self._turns_on_loop - 1 if is_quick else 0
        self._finish(loop, outcomes)

    def _work_in_thread(self, loop: asyncio.AbstractEventLoop, batch: list[_Waiting]) -> None:
        loop.call_soon_threadsafe(self._back_from_thread, loop, *_timed_outcomes(batch))

    def _back_from_thread(
        self, loop: asyncio.AbstractEventLoop, outcomes: _Outcomes, is_quick: bool
    ) -> None:
        """Take a batch back from the thread, and decide whether the next may run on the loop."""
        callers = len(outcomes) + len(self._waiting)
        fit_in_a_batch = len(outcomes) >= _WORTH_A_PAUSE and callers <= _LARGEST_BATCH
        suits_loop = self._may_use_loop and is_quick and (callers == 1 or fit_in_a_batch)
        self._turns_on_loop = _TURNS_ON_LOOP if suits_loop else 0
        self._finish(loop, outcomes)

    def _finish(self, loop: asyncio.AbstractEventLoop, outcomes: _Outcomes) -> None:
        """Give each caller its result or error, and go on to the next batch."""
        for waiting, outcome in outcomes:
            if waiting.result.cancelled():
                continue
            if isinstance(outcome, Exception):
                waiting.result.set_exception(outcome)
            else:
                waiting.result.set_result(outcome)
        callers = len(outcomes) + len(self._waiting)
        if callers >= _WORTH_A_PAUSE:
            self._expected = min(callers, _LARGEST_BATCH)
        if self._batches_in_a_row >= _BATCHES_UNTIL_PAUSING:
            self._expected = _LARGEST_BATCH
        self._start_when_filled(loop)


def _timed_outcomes(batch: list[_Waiting]) -> tuple[_Outcomes, bool]:
    """Run a batch. Returns its outcomes, and whether it was quick enough for the event loop."""
    start = perf_counter()
    groups = defaultdict(list)
    for waiting in batch:
        groups[waiting.work].append(waiting)
    outcomes = [outcome for group in groups.values() for outcome in _outcomes(group)]
    return outcomes, perf_counter() - start < min(_QUICK * len(batch), _LONGEST_ON_LOOP)


def _outcomes(group: list[_Waiting]) -> _Outcomes:
    """Run calls that share a `work` together. On an error, retry each alone, to spare the rest."""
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
