"""Rebuilds a version's live counters in the background, after a user is deleted or merged.

The counters hold recent activity, such as each item's decayed count of events. They must then be
counted again from the remaining events, which can be slow. Requests use the old counters until the
new ones are swapped in.
"""

import asyncio
import time
from collections.abc import Callable

from nearkin.machine import release_freed_memory
from nearkin_server.serving.batch_queue import BatchQueue
from nearkin_server.serving.loading import Served
from nearkin_server.serving.shared_run import SharedRun
from nearkin_server.tasks import Task

# After a recount, wait this many times as long as it took. Each login may merge two users, and a
# stream of logins must not keep a worker busy.
_PAUSE_FACTOR = 4


class Recounts:
    """One worker's recounts, of all the versions that it has loaded."""

    def __init__(
        self,
        held: Callable[[], set[Served]],
        swap_lock: asyncio.Lock,
        queue: BatchQueue,
        task: Task,
    ) -> None:
        """`held` gives the loaded versions. `swap_lock` guards replacing their recommenders."""
        self._held = held
        self._swap_lock = swap_lock
        self._queue = queue
        self._task = task
        self._paused_until = 0.0
        self.run = SharedRun(self._run)

    @property
    def are_due(self) -> bool:
        return time.monotonic() >= self._paused_until and bool(self._stale_versions())

    def _stale_versions(self) -> list[Served]:
        return [served for served in self._held() if served.recommender.state.needs_recount]

    async def _run(self) -> None:
        if not self.are_due:
            return
        began = time.monotonic()
        with self._task.attempt():
            for served in self._stale_versions():
                await self._recount(served)
            await self._queue.run(release_freed_memory)
        ended = time.monotonic()
        self._paused_until = ended + _PAUSE_FACTOR * (ended - began)

    async def _recount(self, served: Served) -> None:
        """Count without the lock. Then take it, add the events that came meanwhile, and swap."""
        recounted = await self._queue.run(served.recommender.state.recounted)
        async with self._swap_lock:
            latest = served.recommender.state.updates
            state = await asyncio.to_thread(recounted.continued, latest)
            served.recommender = served.recommender.in_state(state)
