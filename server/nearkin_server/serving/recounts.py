"""Rebuilds a version's shared counts after a deletion or a merge, while requests go on."""

import asyncio
import time
from collections.abc import Callable

from nearkin.machine import release_freed_memory
from nearkin_server.serving.batch_queue import BatchQueue
from nearkin_server.serving.loading import Served
from nearkin_server.serving.shared_run import SharedRun
from nearkin_server.tasks import Task

_REST = 4  # times as long as a recount took, so that a stream of logins cannot keep a worker busy


class Recounts:
    def __init__(
        self, held: Callable[[], set[Served]], turn: asyncio.Lock, queue: BatchQueue, task: Task
    ) -> None:
        """`turn` is held by whoever replaces a version's recommender."""
        self._held = held
        self._turn = turn
        self._queue = queue
        self._task = task
        self._resting_until = 0.0
        self.run = SharedRun(self._run)

    @property
    def are_due(self) -> bool:
        return time.monotonic() >= self._resting_until and bool(self._miscounted())

    def _miscounted(self) -> list[Served]:
        return [served for served in self._held() if served.recommender.state.needs_recount]

    async def _run(self) -> None:
        if not self.are_due:
            return
        began = time.monotonic()
        with self._task.attempt():
            for served in self._miscounted():
                await self._recount(served)
            await self._queue.run(release_freed_memory)
        ended = time.monotonic()
        self._resting_until = ended + _REST * (ended - began)

    async def _recount(self, served: Served) -> None:
        recounted = await self._queue.run(served.recommender.state.recounted)
        async with self._turn:
            latest = served.recommender.state.updates
            state = await asyncio.to_thread(recounted.continued, latest)
            served.recommender = served.recommender.in_state(state)
