"""One model as a worker process serves it: its loaded versions, with recent events applied.

A version is the unchanging result of one training. The live version answers requests, and in an
experiment (an A/B test) so do the versions of its arms. The event log is the database of what was
recorded since training. Its new entries are applied to each loaded version, so they count at once.
"""

import asyncio
import logging
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from nearkin.data.updates import NOTHING, Updates, Watermark
from nearkin.errors import NearkinError, UnavailableError
from nearkin.events.impressions import ImpressionLog
from nearkin.events.log import EventLog
from nearkin.experiments.traffic import who_answers
from nearkin.manifest import Manifest
from nearkin.pipeline.recommender import Recommender
from nearkin.placements.placements import NO_PLACEMENTS, parse_placements
from nearkin.plugin.registry import Registry
from nearkin.store.experiment import Experiment
from nearkin.store.store import StoredModel
from nearkin_server.serving.arms import Arms
from nearkin_server.serving.batch_queue import BatchQueue
from nearkin_server.serving.impression_writer import ImpressionWriter, ListCounters
from nearkin_server.serving.loading import Loader, Served
from nearkin_server.serving.recounts import Recounts
from nearkin_server.serving.shared_run import SharedRun
from nearkin_server.serving.write_stamp import WriteStamp
from nearkin_server.tasks import Tasks

_SECONDS_TO_CATCH_UP = 5.0  # a request waits no longer for a database that hangs

_log = logging.getLogger(__name__)


class _VersionId(NamedTuple):
    """A model that is removed and trained again reuses its numbers, but not its identities."""

    version: int
    identity: str

    def is_of(self, served: Served) -> bool:
        return served.version == self.version and served.identity == self.identity


@dataclass(frozen=True)
class Resources:
    """What the models of one worker share."""

    registry: Registry
    stamp: WriteStamp
    loading: BatchQueue
    tasks: Tasks
    shown: ListCounters


class LiveModel:
    """Keeps one model's loaded versions and placements in step with the store and the event log.

    `refresh` loads the live version and the experiment's arms, `follow_placements` loads the
    placements, and `catch_up` applies new entries of the log to every loaded version.
    """

    def __init__(self, stored: StoredModel, log: EventLog, resources: Resources) -> None:
        self.stored = stored
        self.log = log
        self._resources = resources
        self.served: Served | None = None
        self.arms: Arms | None = None
        self.placements = NO_PLACEMENTS
        self.problem: NearkinError | None = None  # why the live version is not the served one
        self._loader = Loader(log, resources.registry)
        self._stamp: int | None = None  # the last write stamp that this model has caught up with

        # The health of each kind of background work.
        self._version_task = resources.tasks.add("version", stored.name, is_vital=True)
        self._events_task = resources.tasks.add("events", stored.name, is_vital=True)
        self._arms_task = resources.tasks.add("experiment", stored.name)
        self._placements_task = resources.tasks.add("placements", stored.name)
        writing = resources.tasks.add("shown", stored.name)
        self.shown = ImpressionWriter(ImpressionLog(log), writing, resources.shown)
        recounting = resources.tasks.add("recount", stored.name)
        self.tasks = (
            self._version_task,
            self._events_task,
            self._arms_task,
            self._placements_task,
            writing,
            recounting,
        )

        self._swap_lock = asyncio.Lock()  # so that swapping a version cannot undo a catch-up
        self.recounts = Recounts(self._in_memory, self._swap_lock, resources.loading, recounting)
        self.refresh = SharedRun(self._refresh)
        self.follow_placements = SharedRun(self._follow_placements)
        self.catch_up = SharedRun(self._catch_up)

    async def up_to_date(self) -> Served:
        """The served version, reflecting every write that this server has acknowledged."""
        if self.served is None:
            await self.refresh()
        stamp = self._resources.stamp.value
        if self._stamp != stamp:
            await self.await_the_log()
            self._stamp = stamp
        if self.served is None:
            self.raise_problem()
            raise UnavailableError(f"The model {self.stored.name} has no live version yet.")
        return self.served

    @property
    def has_failed_to_load(self) -> bool:
        tasks = self._version_task, self._arms_task, self._placements_task
        return any(task.problem is not None for task in tasks)

    def is_behind(self, head: Watermark | None) -> bool:
        """Whether the model has yet to read its event log up to `head`.

        `head` is None if the end of the log is unknown. Then a loaded model counts as behind.
        """
        if self.served is None:
            return False
        return _log_read_by(self.served).until != head or self._events_task.problem is not None

    async def await_the_log(self) -> None:
        """Catch up with the event log, but stop waiting after a few seconds."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_SECONDS_TO_CATCH_UP):
                await self.catch_up()

    @property
    def experiment(self) -> Experiment | None:
        """The experiment that this worker serves. None until all of its arms have loaded."""
        return self.arms.experiment if self.arms else None

    @property
    def experiment_problem(self) -> str:
        """Why an arm does not load, if one does not."""
        return self._arms_task.problem or ""

    def who_answers(self) -> str:
        return who_answers(self.served.version if self.served else None, self.experiment)

    def raise_problem(self) -> None:
        if self.problem is not None:
            raise copy(self.problem)  # a copy, or the stored error's traceback would keep growing

    async def _refresh(self) -> None:
        """Swap in the live version once it is loaded and warm. If that fails, the old one stays."""
        if self.served is None:
            await self.follow_placements()
        with self._version_task.attempt():
            try:
                await self._follow_live_version()
                self.problem = None
            except (NearkinError, OSError) as error:
                self.problem = self._as_problem(error)
            self.raise_problem()
        with self._arms_task.attempt():
            if self.served is not None:
                await self._swap_arms(self.stored)

    def _as_problem(self, error: NearkinError | OSError) -> NearkinError:
        """The error as callers see it, with the version that serves meanwhile."""
        kind = type(error) if isinstance(error, NearkinError) else UnavailableError
        kept = f" Version {self.served.version} goes on serving." if self.served else ""
        return kind(f"{str(error).removesuffix('.')}.{kept}")

    async def _follow_live_version(self) -> None:
        """Load the live version. If the store is down and none is loaded, use the last seen."""
        try:
            await self._swap_live_version(self.stored)
        except UnavailableError:
            if self.served is None:
                last_seen = self.stored.last_seen()
                await self._swap_placements(last_seen)
                await self._swap_live_version(last_seen)
                await self._swap_arms(last_seen)
            raise

    async def _follow_placements(self) -> None:
        with self._placements_task.attempt():
            await self._swap_placements(self.stored)

    async def _swap_placements(self, stored: StoredModel) -> None:
        """Load the placements if they changed. A damaged or missing state keeps the old ones."""
        state = await asyncio.to_thread(stored.state)
        is_sound = state.versions and not state.damage
        if is_sound and state.placements != self.placements.text:
            self.placements = await asyncio.to_thread(parse_placements, state.placements)
            revision = self.placements.revision
            _log.info("Serving the placements %s of the model %s.", revision, stored.name)

    async def _swap_live_version(self, stored: StoredModel) -> None:
        live = await asyncio.to_thread(_live_id, stored)
        if live is None:
            return
        if self.served is not None and live.is_of(self.served):
            return
        loaded = await self._loaded(stored, live)
        async with self._swap_lock:
            await asyncio.to_thread(_catch_up_all, {loaded, *self._in_memory()}, self.log)
            self.served = loaded
        _log.info("Serving version %d of the model %s.", loaded.version, self.stored.name)

    async def _swap_arms(self, stored: StoredModel) -> None:
        state = await asyncio.to_thread(stored.state)
        if self.arms and self.arms.experiment != state.experiment:
            self.arms = None
        experiment = state.experiment
        if self.arms or experiment is None:
            return
        versions = {}
        for version in experiment.versions:
            identity = await asyncio.to_thread(stored.identity, version)
            versions[version] = await self._loaded(stored, _VersionId(version, identity))
        async with self._swap_lock:
            await asyncio.to_thread(
                _catch_up_all, {*versions.values(), *self._in_memory()}, self.log
            )
            self.arms = Arms(experiment, versions)
        _log.info("Taking part in the experiment %s of the model %s.", experiment.name, stored.name)

    async def _loaded(self, stored: StoredModel, wanted: _VersionId) -> Served:
        """Return a version that is already in memory, or else load it in the loading queue."""
        held = self._in_memory()
        for served in held:
            if wanted.is_of(served):
                return served
        # The longest stretch of the event log that is in memory, so that it is not read again.
        read = min(map(_log_read_by, held), key=lambda updates: updates.after, default=NOTHING)
        load = partial(self._loader.load, stored, wanted.version, wanted.identity, read)
        return await self._resources.loading.run(load)

    def _in_memory(self) -> set[Served]:
        """The versions in memory: the served one, and those of the experiment's arms."""
        held = set(self.arms.versions.values()) if self.arms else set()
        if self.served is not None:
            held.add(self.served)
        return held

    async def _catch_up(self) -> None:
        async with self._swap_lock:
            stamp = self._resources.stamp.value
            held = self._in_memory()
            if held:
                with self._events_task.attempt(is_quick=True):
                    await asyncio.to_thread(_catch_up_all, held, self.log)
            self._stamp = stamp


def _log_read_by(served: Served) -> Updates:
    """The part of the event log that this version has applied."""
    return served.recommender.state.updates


def _catch_up_all(versions: set[Served], log: EventLog) -> None:
    """Catch versions up with the event log. The oldest reads it, and the others share its data."""
    oldest, *others = sorted(versions, key=lambda served: _log_read_by(served).after)
    oldest.recommender = caught_up(oldest.recommender, oldest.manifest, log)
    shared = _log_read_by(oldest)
    for served in others:
        if _log_read_by(served).until != shared.until:
            trained_until = served.manifest.mark.place_in(shared.until.log)
            served.recommender = _with_updates(served.recommender, shared.since(trained_until))


def _live_id(stored: StoredModel) -> _VersionId | None:
    """None if no version is live."""
    version = stored.live()
    return None if version is None else _VersionId(version, stored.identity(version))


def caught_up(recommender: Recommender, manifest: Manifest, log: EventLog) -> Recommender:
    """The recommender, with all that the event log has gained since it last read it."""
    return _with_updates(recommender, log.after_training(manifest.mark, recommender.state.updates))


def _with_updates(recommender: Recommender, updates: Updates) -> Recommender:
    if updates is recommender.state.updates:
        return recommender
    return recommender.in_state(recommender.state.updated_quickly(updates))
