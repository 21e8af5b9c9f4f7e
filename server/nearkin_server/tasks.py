"""A worker's background tasks. Each outlives its errors, and is reported while it is behind."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

from prometheus_client import CollectorRegistry, Counter, Gauge

from nearkin.errors import NearkinError, UnavailableError

_SECONDS_AFTER_AN_ERROR = 0.25
_SECONDS_OF_PATIENCE = 10.0

_log = logging.getLogger(__name__)


class Task:
    """Whether one kind of work is up to date. The log has each change, and not each try."""

    def __init__(self, name: str, model: str, behind: Gauge, errors: Counter) -> None:
        self.name = name
        self._behind = behind
        self._errors = errors
        self._title = f"The task `{name}`" + (f" of the model {model}" if model else "")
        self.problem: str | None = None
        self.is_cut_off = False  # as opposed to meeting damage, which all workers meet alike
        self._is_dismissed = False

    @contextmanager
    def attempt(self, *, is_quick: bool = False) -> Iterator[None]:
        """An error ends here, and leaves the task behind. So does quick work that hangs."""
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
        """Inside the block, `work` is attempted again and again, with so many seconds between."""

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
        """What a try that is under way comes to no longer counts."""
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
        """A worker is not ready while a vital task is cut off, as its answers may be stale."""
        task = Task(name, model, self._behind.labels(name, model), self._errors.labels(name, model))
        self._all.append(task)
        if is_vital:
            self._vital.append(task)
        return task

    def remove(self, task: Task) -> None:
        """Its work has gone, so it is behind no longer."""
        task.dismiss()
        self._all.remove(task)
        if task in self._vital:
            self._vital.remove(task)

    def behind(self) -> list[str]:
        return sorted({task.name for task in self._all if task.problem is not None})

    def cut_off(self) -> list[str]:
        return sorted({task.name for task in self._vital if task.is_cut_off})
