"""Retrains a model every so often, or after so many new events.

`nearkin serve --retrain-every` and `--retrain-after` turn it on. The settings of each training come
from the job file that `--config` names.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from nearkin.data.updates import START, Watermark
from nearkin.errors import InputError
from nearkin.events.log import EventLog
from nearkin.jobs.job_spec import Job
from nearkin.store.listing import list_versions
from nearkin_proto.v1 import models_pb2 as pb
from nearkin_server.serving.live_models import LiveModels
from nearkin_server.settings import Settings
from nearkin_server.tasks import Tasks
from nearkin_server.training.jobs import Jobs

_SECONDS_BETWEEN_POLLS = 1.0
_SECONDS_UNTIL_FIRST_RETRY = 15.0
_MOST_SECONDS_UNTIL_RETRY = 86_400.0


class _CountedFrom(NamedTuple):
    """The moment from which the time and the events until the next job are counted."""

    time: float
    mark: Watermark  # a place in the event log


class Schedule:
    """Retrains one model when enough time has passed, or enough events have arrived.

    Both are counted from the model's newest version, whoever trained it, or from the schedule's own
    last attempt. A failed job is retried soon, with exponential backoff. Of all the workers and
    replicas on a store, only the one that holds a lock there runs the schedule.
    """

    def __init__(self, settings: Settings, models: LiveModels, jobs: Jobs) -> None:
        self._settings = settings
        self._jobs = jobs
        self._job()  # a mistake in it stops the server from starting
        self._stored = models.store.model(settings.model)
        self._log = EventLog(models.database, settings.model)
        self._lock = self._stored.storage.lock(f"{settings.model}/schedule.lock")
        self._last: _CountedFrom | None = None
        self._newest: int | None = None  # the number of the newest version that it has seen
        self._retry_delay: float | None = None  # seconds, if the last try failed

    @asynccontextmanager
    async def running(self, tasks: Tasks) -> AsyncIterator[None]:
        """Start jobs as they fall due, inside the block."""
        task = tasks.add("schedule", self._stored.name)
        try:
            async with task.repeating(self._train_if_due, _SECONDS_BETWEEN_POLLS):
                yield
        finally:
            await asyncio.to_thread(self._lock.release)

    def _job(self) -> Job:
        path = self._settings.job_file
        if path is None:
            raise InputError("A schedule needs a job to run. Name a job file with --config.")
        job = self._jobs.configured(self._settings.model)
        if job.data in (None, "-"):
            raise InputError(f'{path} names no data. Add a line such as data = "log.csv".')
        return replace(job, skip_unchanged=True)

    async def _train_if_due(self) -> None:
        if not await asyncio.to_thread(self._lock.take):
            return
        head = await asyncio.to_thread(self._due_at)
        if head is None:
            return
        id = await self._jobs.start(self._job(), self._stored)
        async for state in self._jobs.watch(id):
            has_failed = state.state == pb.Job.STATE_FAILED
        self._last = _CountedFrom(time.time(), head)
        self._plan_retry(has_failed)

    def _plan_retry(self, has_failed: bool) -> None:
        if not has_failed:
            self._retry_delay = None
        elif self._retry_delay is None:
            self._retry_delay = _SECONDS_UNTIL_FIRST_RETRY
        else:
            self._retry_delay = min(2 * self._retry_delay, _MOST_SECONDS_UNTIL_RETRY)

    def _due_at(self) -> Watermark | None:
        """The position in the log to count from next, if a job is due, and otherwise None.

        A job is always due if there is no version or earlier attempt to count from.
        """
        self._note_newest_version()
        mark = self._last.mark if self._last else START
        is_due = self._is_due_by_time()
        if not self._settings.retrain_after:
            return mark if is_due else None
        events, head = self._log.count_since(mark)
        return head if is_due or events >= self._settings.retrain_after else None

    def _is_due_by_time(self) -> bool:
        if self._last is None:
            return True
        waits = filter(None, [self._settings.retrain_every, self._retry_delay])
        return any(time.time() - self._last.time >= wait for wait in waits)

    def _note_newest_version(self) -> None:
        newest = max(self._stored.versions(), default=None)
        if newest == self._newest:
            return
        for listed in list_versions(self._stored):
            if listed.manifest is not None:
                created = datetime.fromisoformat(listed.manifest.created).timestamp()
                self._last = _CountedFrom(created, listed.manifest.mark)
        self._newest = newest
