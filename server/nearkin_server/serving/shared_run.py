"""Lets many callers share one run of the same work."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

R = TypeVar("R")


class SharedRun(Generic[R]):
    """A call gets a run that starts after it, so that the run sees whatever came before."""

    def __init__(self, work: Callable[[], Awaitable[R]]) -> None:
        self._work = work
        self._turn = asyncio.Lock()
        self._next: asyncio.Task[R] | None = None

    def __call__(self) -> asyncio.Future[R]:
        """Cancelling what this returns does not cancel the run."""
        if self._next is None:
            self._next = asyncio.create_task(self._run())
        return asyncio.shield(self._next)

    async def _run(self) -> R:
        async with self._turn:
            self._next = None
            return await self._work()
