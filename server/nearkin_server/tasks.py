"""Tracks the health of a worker's background tasks, for the log, the metrics and `/readyz`.

A task survives its errors and is tried again. It is "behind" while its last attempt has failed. It
is also "cut off" if the cause may be this worker's alone, such as an unreachable database, and not
damaged data, which all workers meet alike.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

from prometheus_client import CollectorRegistry, Counter, Gauge

from nearkin.errors import NearkinError, UnavailableError

_SECONDS_AFTER_AN_ERROR = 0.25
_SECONDS_OF_PATIENCE = 10.0  # after which an attempt that should be quick counts as hung

_log = logging.getLogger(__name__)


class Task:
    """The health of one kind of background work. Changes are logged, but not every attempt."""

    def __init__(self, name: str, model: str, behind: Gauge, errors: Counter) -> None:
        self.name = name
        self._behind = behind
        self._errors = errors
        self._title = f"The task `{name}`" + (f" of the model {model}" if model else "")
        self.problem: str | None = None
        self.is_cut_off = False
        self._is_dismissed = False

    @contextmanager
    def attempt(self, *, is_quick: bool = False) -> Iterator[None]:
        """Run the block as one attempt. An error is swallowed, and marks the task as behind.

        With `is_quick`, a block that hangs for `_SECONDS_OF_PATIENCE` marks it as behind too.
        """
        hung = UnavailableError(f"It has had no answer for {_SECONDS_OF_PATIENCE:g} seconds.")
        alarm = asyncio.get_running_loop().call_later(_SECONDS_OF_PATIENCE, self._fail, hung)
        if not is_quick:
            alarm.cancel()
        try:
            yield
        except Exception as error:
            self._fail(error)
        else:
            if self.problem is not None:
                _log.info("%s has caught up.", self._title)
                self._behind.set(0)
            self.problem = None
            self.is_cut_off = False
        finally:
            alarm.cancel()

    @asynccontextmanager
    async def repeating(
        self, work: Callable[[], Awaitable[object]], pause: float
    ) -> AsyncIterator[None]:
        """Inside the block, attempt `work` again and again, `pause` seconds apart."""

        async def repeat() -> None:
            while True:
                with self.attempt():
                    await work()
                await asyncio.sleep(max(pause, _SECONDS_AFTER_AN_ERROR if self.problem else 0))

        repeated = asyncio.create_task(repeat())
        try:
            yield
        finally:
            repeated.cancel()
            await asyncio.wait([repeated])

    def dismiss(self) -> None:
        """Stop counting the task as behind, and ignore the failure of any attempt under way."""
        self._is_dismissed = True
        self._behind.set(0)

    def _fail(self, error: Exception) -> None:
        if self._is_dismissed:
            return
        is_foreseen = isinstance(error, NearkinError | OSError)
        problem = str(error) if is_foreseen else repr(error)
        if problem != self.problem:
            trace = None if is_foreseen else error
            _log.error("%s is behind, and tries again. %s", self._title, problem, exc_info=trace)
        self.problem = problem
        self.is_cut_off = isinstance(error, UnavailableError) or not isinstance(error, NearkinError)
        self._behind.set(1)
        self._errors.inc()


class Tasks:
    """All of one worker's background tasks, and their Prometheus metrics."""

    def __init__(self, registry: CollectorRegistry | None) -> None:
        self.registry = registry
        self._all: list[Task] = []
        self._vital: list[Task] = []
        labels = "task", "model"
        self._behind = Gauge(
            "nearkin_workers_behind",
            "Workers in which a background task is failing.",
            labels,
            registry=registry,
            multiprocess_mode="livesum",
        )
        self._errors = Counter(
            "nearkin_task_errors", "Failed tries of a background task.", labels, registry=registry
        )

    def add(self, name: str, model: str = "", *, is_vital: bool = False) -> Task:
        """Register a task.

        While a vital task is cut off, the worker is not ready, as its answers may be stale.
        """
        task = Task(name, model, self._behind.labels(name, model), self._errors.labels(name, model))
        self._all.append(task)
        if is_vital:
            self._vital.append(task)
        return task

    def remove(self, task: Task) -> None:
        """Unregister a task whose work no longer exists, so that it is not reported as behind."""
        task.dismiss()
        self._all.remove(task)
        if task in self._vital:
            self._vital.remove(task)

    def behind(self) -> list[str]:
        return sorted({task.name for task in self._all if task.problem is not None})

    def cut_off(self) -> list[str]:
        return sorted({task.name for task in self._vital if task.is_cut_off})
