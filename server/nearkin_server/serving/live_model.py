"""One model as it is served: its live version, with the event log on top."""

import asyncio
import logging
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from functools import partial

from nearkin.data.updates import NOTHING
from nearkin.errors import NearkinError, UnavailableError
from nearkin.events.log import EventLog
from nearkin.manifest import Manifest
from nearkin.plugin.registry import Registry
from nearkin.ranking.recommender import Recommender
from nearkin.store.store import StoredModel
from nearkin_server.serving.batch_queue import BatchQueue
from nearkin_server.serving.loading import Loader, Served
from nearkin_server.serving.shared_run import SharedRun
from nearkin_server.serving.write_stamp import WriteStamp
from nearkin_server.tasks import Tasks

_SECONDS_TO_CATCH_UP = 5.0  # a request waits no longer for a database that hangs

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Resources:
    """What the models of one worker share."""

    registry: Registry
    stamp: WriteStamp
    loading: BatchQueue
    tasks: Tasks


class LiveModel:
    def __init__(self, stored: StoredModel, log: EventLog, resources: Resources) -> None:
        self.stored, self.log, self._resources = stored, log, resources
        self.served: Served | None = None
        self.problem: NearkinError | None = None  # why the live version is not the served one
        self._loader = Loader(log, resources.registry)
        self._stamp: int | None = None  # the last one that is reflected
        self._version_task = resources.tasks.add("version", stored.name, is_vital=True)
        self._events_task = resources.tasks.add("events", stored.name, is_vital=True)
        self._turn = asyncio.Lock()  # a swap must not undo a catching up
        self.refresh = SharedRun(self._refresh)
        self.catch_up = SharedRun(self._catch_up)

    async def current(self) -> Served:
        """The served version, reflecting every write that this server has acknowledged."""
        if self.served is None:
            await self.refresh()
        if self._stamp != (stamp := self._resources.stamp.value):
            await self.await_the_log()
            self._stamp = stamp
        if self.served is None:
            self.raise_problem()
            raise UnavailableError(f"The model {self.stored.name} has no live version yet.")
        return self.served

    async def await_the_log(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.catch_up(), _SECONDS_TO_CATCH_UP)

    def raise_problem(self) -> None:
        if self.problem is not None:
            raise copy(self.problem)  # a new one, so no traceback grows

    async def _refresh(self) -> None:
        """Swap in the live version once it is loaded and warm. If that fails, the old one stays."""
        with self._version_task.attempt():
            try:
                await self._follow()
                self.problem = None
            except (NearkinError, OSError) as error:
                kind = type(error) if isinstance(error, NearkinError) else UnavailableError
                kept = f" Version {self.served.version} goes on serving." if self.served else ""
                self.problem = kind(f"{str(error).removesuffix('.')}.{kept}")
            self.raise_problem()

    async def _follow(self) -> None:
        try:
            await self._swap(self.stored)
        except UnavailableError:
            if self.served is None:
                await self._swap(self.stored.last_seen())
            raise

    async def _swap(self, stored: StoredModel) -> None:
        if (live := await asyncio.to_thread(_live, stored)) is None:
            return
        if self.served and (self.served.version, self.served.identity) == live:
            return
        read = self.served.recommender.current.updates if self.served else NOTHING
        loaded = await self._resources.loading.run(partial(self._loader.load, stored, *live, read))
        async with self._turn:
            await self._update(loaded)
            self.served = loaded
        _log.info("Serving version %d of the model %s.", loaded.version, self.stored.name)

    async def _catch_up(self) -> None:
        async with self._turn:
            stamp = self._resources.stamp.value
            if self.served is not None:
                with self._events_task.attempt(is_quick=True):
                    await self._update(self.served)
            self._stamp = stamp

    async def _update(self, served: Served) -> None:
        served.recommender = await asyncio.to_thread(
            caught_up, served.recommender, served.manifest, self.log
        )


def _live(stored: StoredModel) -> tuple[int, str] | None:
    """A model that is removed and trained anew has its old numbers, but not its identities."""
    version = stored.live()
    return None if version is None else (version, stored.identity(version))


def caught_up(recommender: Recommender, manifest: Manifest, log: EventLog) -> Recommender:
    return recommender.updated(log.after_training(manifest.mark, recommender.current.updates))
