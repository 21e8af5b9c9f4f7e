"""The training jobs of one worker. They take turns, and outlive the calls that start them."""

import asyncio
import logging
import time
import uuid
from collections.abc import AsyncIterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial

from grpc import StatusCode

from nearkin.errors import NearkinError
from nearkin.jobs.job import Job
from nearkin.jobs.job_file import read_job_file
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

MOST_JOBS = 8
_SECONDS_BETWEEN_LOOKS = 0.1

_log = logging.getLogger(__name__)


class Jobs:
    def __init__(self, models: LiveModels, settings: Settings) -> None:
        self._models = models
        self._settings = settings
        self.records = JobRecords(settings.store)
        self._unfinished: dict[str, tuple[pb.Job, asyncio.Task[None]]] = {}
        self._starting = asyncio.Lock()
        self._turn = asyncio.Lock()
        self._writer = ThreadPoolExecutor(1)  # records reach the disk in order, off the event loop
        self._plugins: pb.ListMethodsResponse | None = None
        self.installed_plugins = SharedRun(self._installed_plugins)

    def filed(self, model: str) -> Job:
        """The model's job file as it is now, so an edit needs no restart; or else the defaults."""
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
            self._unfinished[state.id] = (
                state,
                asyncio.create_task(self._manage(job, stored, state)),
            )
            return state.id

    async def watch(self, id: str) -> AsyncIterator[pb.Job]:
        """A job's state whenever it changes, until it has ended. It may be any worker's."""
        own = self._unfinished.get(id)
        last = pb.Job()
        while True:
            # This worker's own job is followed in memory, which a full disk does not stop.
            state = await asyncio.to_thread(self.records.read, id) if own is None else own[0]
            if state != last:
                last = pb.Job.FromString(state.SerializeToString())
                yield last
            if has_ended(last):
                return
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)

    async def close(self) -> None:
        tasks = [task for _, task in self._unfinished.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _manage(self, job: Job, stored: StoredModel, state: pb.Job) -> None:
        """Keep the record fresh, and stop the job if that is asked."""
        run = asyncio.create_task(self._run(job, stored, state))
        ending = failure(StatusCode.ABORTED, "Its server stopped. Train again.")
        try:
            written = 0.0
            is_asked = partial(self.records.is_asked_to_cancel, state.id)
            while not run.done() and not await asyncio.to_thread(is_asked):
                if time.monotonic() - written > 1:
                    await self._record(state, pb.Job())
                    written = time.monotonic()
                await asyncio.wait([run], timeout=stored.storage.seconds_between_looks)
            ending = run.result() if run.done() else pb.Job(state=pb.Job.STATE_CANCELLED)
        except Exception as error:
            ending = failure(*status_of(error))
        finally:
            run.cancel()
            await asyncio.wait([run])
            if state.version.number and ending.state != pb.Job.STATE_SUCCEEDED:
                ending = await asyncio.to_thread(_as_stored, ending, stored, state.version.number)
            if ending.promoted:  # it serves by the time that the job has ended
                await self._models.adopt(stored).refresh()
            await self._record(state, ending)
            del self._unfinished[state.id]
            _announce(state)

    async def _run(self, job: Job, stored: StoredModel, state: pb.Job) -> pb.Job:
        """How the job ended."""
        async with self._turn:
            state.state = pb.Job.STATE_RUNNING
            return await JobProcess(job, stored, state).run(self._settings.job_time_limit)

    async def _record(self, state: pb.Job, change: pb.Job) -> None:
        """The change is on record before a watcher sees it."""
        changed = pb.Job.FromString(state.SerializeToString() + change.SerializeToString())
        try:
            await asyncio.wrap_future(self._writer.submit(self.records.write, changed))
        except NearkinError as error:
            _log.error("%s", error)
        finally:
            state.MergeFrom(change)

    async def _installed_plugins(self) -> pb.ListMethodsResponse:
        def ask_a_child() -> bytes:
            with ProcessPoolExecutor(1, SPAWN) as pool:
                return pool.submit(child.list_plugins).result()

        if self._plugins is None:
            self._plugins = pb.ListMethodsResponse.FromString(await asyncio.to_thread(ask_a_child))
        return self._plugins


def _as_stored(ending: pb.Job, stored: StoredModel, version: int) -> pb.Job:
    """A job that was cut short once its version was live, or refused, has done its work."""
    with suppress(NearkinError, OSError):
        for listed in list_versions(stored):
            if listed.version == version and listed.state not in (State.STORED, State.UNREADABLE):
                if ending.error:
                    _log.warning(
                        "A job failed after it stored version %d. %s", version, ending.error
                    )
                refused = listed.state is State.REFUSED
                return pb.Job(
                    state=pb.Job.STATE_SUCCEEDED,
                    version=version_message(listed),
                    promoted=not refused,
                    reasons=listed.reasons if refused else (),
                )
    return ending


def _announce_training(job: str, version: pb.Version) -> None:
    """Nobody reads the report of a scheduled job, so the log has what it would say."""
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
