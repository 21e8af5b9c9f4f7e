"""Queues and runs the training jobs of one worker process.

The `Train` RPC and the retraining schedule start jobs here. They run one at a time, each in a child
process, and outlive the calls that start them. `Job` is core's description of what to train, and
`pb.Job` is the message with a job's state, which is kept in the store.
"""

import asyncio
import logging
import time
import uuid
from collections.abc import AsyncIterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import NamedTuple

from grpc import StatusCode

from nearkin.errors import NearkinError
from nearkin.jobs.job_file import read_job_file
from nearkin.jobs.job_spec import Job
from nearkin.store.listing import State, list_versions
from nearkin.store.store import StoredModel
from nearkin_proto.v1 import models_pb2 as pb
from nearkin_server.processes import SPAWN
from nearkin_server.serving.live_models import LiveModels
from nearkin_server.serving.shared_run import SharedRun
from nearkin_server.settings import Settings
from nearkin_server.statuses import ExhaustedError, status_of
from nearkin_server.training import child
from nearkin_server.training.descriptions import version_message
from nearkin_server.training.process import JobProcess
from nearkin_server.training.records import JobRecords, failure, has_ended

MOST_JOBS = 8  # queued or running
_SECONDS_BETWEEN_HEARTBEATS = 1  # a job whose record is not rewritten counts as dead
_SECONDS_BETWEEN_POLLS = 0.1

_log = logging.getLogger(__name__)


class _Unfinished(NamedTuple):
    state: pb.Job  # changed in place as the job goes on
    task: asyncio.Task[None]


class Jobs:
    """Queues training jobs, runs each in a child process, and keeps its record in the store."""

    def __init__(self, models: LiveModels, settings: Settings) -> None:
        self._models = models
        self._settings = settings
        self.records = JobRecords(settings.store)
        self._unfinished: dict[str, _Unfinished] = {}
        self._starting = asyncio.Lock()
        self._running = asyncio.Lock()  # one job at a time
        self._writer = ThreadPoolExecutor(1)  # records reach the disk in order, off the event loop
        self._plugins: pb.ListMethodsResponse | None = None
        self.installed_plugins = SharedRun(self._installed_plugins)

    def configured(self, model: str) -> Job:
        """The model's job file, read anew so that an edit needs no restart, or the defaults."""
        path = self._settings.job_file
        return read_job_file(path).job if path and model == self._settings.model else Job(None)

    async def start(self, job: Job, stored: StoredModel) -> str:
        """Queue a job, and give its id."""
        async with self._starting:
            if len(self._unfinished) >= MOST_JOBS:
                raise ExhaustedError(f"{MOST_JOBS} jobs are under way. Wait for one, or cancel it.")
            state = pb.Job(id=uuid.uuid4().hex, model=stored.name, state=pb.Job.STATE_QUEUED)
            state.created.GetCurrentTime()
            await asyncio.to_thread(self.records.add, state)
            job = replace(job, events=self._settings.events)
            task = asyncio.create_task(self._manage(job, stored, state))
            self._unfinished[state.id] = _Unfinished(state, task)
            return state.id

    async def watch(self, id: str) -> AsyncIterator[pb.Job]:
        """A job's state whenever it changes, until it has ended. It may be any worker's."""
        own = self._unfinished.get(id)
        last = pb.Job()
        while True:
            # This worker's own job is followed in memory, which a full disk does not stop.
            state = await asyncio.to_thread(self.records.read, id) if own is None else own.state
            if state != last:
                last = deepcopy(state)
                yield last
            if has_ended(last):
                return
            await asyncio.sleep(_SECONDS_BETWEEN_POLLS)

    async def close(self) -> None:
        tasks = [job.task for job in self._unfinished.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _manage(self, job: Job, stored: StoredModel, state: pb.Job) -> None:
        """See a job through, and record its ending, whatever stops it."""
        run = asyncio.create_task(self._run(job, stored, state))
        ending = failure(StatusCode.ABORTED, "Its server stopped. Train again.")
        try:
            await self._until_done_or_cancelled(run, stored, state)
            ending = run.result() if run.done() else pb.Job(state=pb.Job.STATE_CANCELLED)
        except Exception as error:
            ending = failure(*status_of(error))
        finally:
            run.cancel()
            await asyncio.wait([run])
            await self._finish(stored, state, ending)

    async def _until_done_or_cancelled(
        self, run: asyncio.Task[pb.Job], stored: StoredModel, state: pb.Job
    ) -> None:
        """Meanwhile rewrite the job's record, which shows other workers that it is alive."""
        last_heartbeat = 0.0
        while not run.done():
            if await asyncio.to_thread(self.records.is_asked_to_cancel, state.id):
                return
            if time.monotonic() - last_heartbeat > _SECONDS_BETWEEN_HEARTBEATS:
                await self._record(state, pb.Job())
                last_heartbeat = time.monotonic()
            await asyncio.wait([run], timeout=stored.storage.seconds_between_looks)

    async def _finish(self, stored: StoredModel, state: pb.Job, ending: pb.Job) -> None:
        if state.version.number and ending.state != pb.Job.STATE_SUCCEEDED:
            ending = await asyncio.to_thread(_as_stored, ending, stored, state.version.number)
        if ending.promoted:  # it serves by the time that the job has ended
            await self._models.adopt(stored).refresh()
        await self._record(state, ending)
        del self._unfinished[state.id]
        _announce(state)

    async def _run(self, job: Job, stored: StoredModel, state: pb.Job) -> pb.Job:
        """Wait for the job's turn, run it, and return how it ended."""
        async with self._running:
            state.state = pb.Job.STATE_RUNNING
            return await JobProcess(job, stored, state).run(self._settings.job_time_limit)

    async def _record(self, state: pb.Job, change: pb.Job) -> None:
        """Merge `change` into `state`: in the store first, and then for those who watch."""
        changed = deepcopy(state)
        changed.MergeFrom(change)
        try:
            await asyncio.wrap_future(self._writer.submit(self.records.write, changed))
        except NearkinError as error:
            _log.error("%s", error)
        finally:
            state.MergeFrom(change)

    async def _installed_plugins(self) -> pb.ListMethodsResponse:
        """Listing them imports every method, so a child process does it, once."""

        def ask_a_child() -> bytes:
            with ProcessPoolExecutor(1, SPAWN) as pool:
                return pool.submit(child.list_plugins).result()

        if self._plugins is None:
            self._plugins = pb.ListMethodsResponse.FromString(await asyncio.to_thread(ask_a_child))
        return self._plugins


def _as_stored(ending: pb.Job, stored: StoredModel, version: int) -> pb.Job:
    """The ending of a job that was cut short after it had stored its version.

    If that version has gone live or was refused, the job has done its work, and so has succeeded.
    """
    listed = None
    with suppress(NearkinError, OSError):
        listed = next((one for one in list_versions(stored) if one.version == version), None)
    if listed is None or listed.state in (State.STORED, State.UNREADABLE):
        return ending
    if ending.error:
        _log.warning("A job failed after it stored version %d. %s", version, ending.error)
    is_refused = listed.state is State.REFUSED
    return pb.Job(
        state=pb.Job.STATE_SUCCEEDED,
        version=version_message(listed),
        promoted=not is_refused,
        reasons=listed.reasons if is_refused else (),
    )


def _announce_training(job: str, version: pb.Version) -> None:
    """Log whether a job reused the live version's hyperparameters (its plan), and its warnings.

    Nobody reads the report of a scheduled job, so the log has what it would say.
    """
    if version.follows_plan:
        _log.info("%s followed the live version's plan.", job)
    elif version.search_reason:
        _log.info("%s searched again: %s.", job, version.search_reason)
    for warning in version.warnings:
        _log.warning("%s warns: %s", job, warning)


def _announce(state: pb.Job) -> None:
    job = f"Job {state.id} of the model {state.model}"
    number = state.version.number
    if state.state == pb.Job.STATE_FAILED:
        _log.error("%s failed. %s", job, state.error)
    elif state.state == pb.Job.STATE_CANCELLED:
        _log.info("%s was cancelled.", job)
    elif state.skipped:
        _log.info("%s found nothing changed since version %d.", job, number)
    elif state.promoted:
        _announce_training(job, state.version)
        _log.info("%s made version %d live.", job, number)
    else:
        _announce_training(job, state.version)
        _log.warning(
            "%s stored version %d, but not as live. %s", job, number, " ".join(state.reasons)
        )
