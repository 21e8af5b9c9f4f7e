"""Coalesces concurrent calls of one async function, so that they share a single run.

For example, many requests may find at once that a model must catch up with the event log. One read
then serves them all.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

R = TypeVar("R")


class SharedRun(Generic[R]):
    """Runs `work` one run at a time. All the calls made before a run starts share its result.

    A call never joins a run that is under way, so its run sees everything that preceded the call.
    """

    def __init__(self, work: Callable[[], Awaitable[R]]) -> None:
        self._work = work
        self._turn = asyncio.Lock()
        self._next: asyncio.Task[R] | None = None

    def __call__(self) -> asyncio.Future[R]:
        """Cancelling what this returns does not cancel the run."""
        if self._next is None:
            self._next = asyncio.create_task(self._run())
        return asyncio.shield(self._next)

    def start(self) -> None:
        """Ask for a run, and do not wait for it."""
        self().cancel()

    async def _run(self) -> R:
        async with self._turn:
            self._next = None
            return await self._work()
