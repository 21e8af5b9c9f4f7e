"""One model as it is served: its live version, with the event log on top."""

import asyncio
import logging
import time
from dataclasses import dataclass
from itertools import islice

from nearkin.data.updates import NOTHING
from nearkin.errors import NearkinError, StoreError, UnavailableError
from nearkin.events.log import EventLog
from nearkin.manifest import Manifest
from nearkin.plugin.registry import Registry
from nearkin.ranking.recommender import Recommender
from nearkin.ranking.request import Request
from nearkin.store.current import up_to_date
from nearkin.store.store import StoredModel
from nearkin_server.serving.batch_queue import BatchQueue
from nearkin_server.serving.shared_run import SharedRun
from nearkin_server.serving.write_stamp import WriteStamp

_SECONDS_TO_CATCH_UP = 1.0  # a request waits no longer for a database that hangs
_SECONDS_BETWEEN_LOADS = 30.0  # of a version that failed to load

_log = logging.getLogger(__name__)


@dataclass(eq=False)
class Served:
    """A loaded version. A request holds one from start to end."""

    version: int
    manifest: Manifest
    recommender: Recommender  # replaced as the log grows
    stamp: int | None = None  # the last stamp that it reflects


@dataclass(frozen=True)
class Resources:
    """What the models of one worker share."""

    registry: Registry
    stamp: WriteStamp
    ranking: BatchQueue
    loading: BatchQueue


class LiveModel:
    def __init__(self, stored: StoredModel, log: EventLog, resources: Resources) -> None:
        self.stored, self.log, self._resources = stored, log, resources
        self.served: Served | None = None
        self.problem: NearkinError | None = None  # why the live version is not the served one
        self._failed: tuple[int | None, float] = None, 0.0  # the version, and when to try again
        self._log_is_down = False
        self.refresh = SharedRun(self._refresh)
        self.catch_up = SharedRun(self._catch_up)

    async def current(self) -> Served:
        """The served version, reflecting every write that this server has acknowledged."""
        if self.served is None:
            await self.refresh()
        if (served := self.served) is None:
            self.raise_problem()
            raise UnavailableError(f"The model {self.stored.name} has no live version yet.")
        if served.stamp == (stamp := self._resources.stamp.value):
            return served
        try:
            async with asyncio.timeout(_SECONDS_TO_CATCH_UP):
                return await self.catch_up() or served
        except TimeoutError:
            served.stamp = stamp
            return served

    def raise_problem(self) -> None:
        if self.problem is not None:
            raise type(self.problem)(*self.problem.args)  # a new one, so no traceback grows

    async def _refresh(self) -> None:
        """Swap in the live version once it is loaded and warm. If that fails, the old one stays."""
        version = None
        try:
            version = self.stored.live()
            if version is None or (self.served and self.served.version == version):
                self.problem = None
            elif version != self._failed[0] or time.monotonic() > self._failed[1]:
                self.served = await self._resources.loading.run(lambda: self._load(version))
                self.problem, self._failed = None, (None, 0.0)
                _log.info("Serving version %d of the model %s.", version, self.stored.name)
        except NearkinError as error:
            self._report(version, error)
        except Exception as error:  # an index plugin can raise anything
            self._report(version, StoreError(f"Version {version} does not load: {error!r}."))

    def _report(self, version: int | None, error: NearkinError) -> None:
        if str(error) != str(self.problem):
            kept = f" Version {self.served.version} goes on serving." if self.served else ""
            _log.error("The model %s was not loaded. %s%s", self.stored.name, error, kept)
        self.problem = type(error)(*error.args)  # without the frames, which hold the arrays
        pause = 1 if isinstance(error, UnavailableError) else _SECONDS_BETWEEN_LOADS
        self._failed = version, time.monotonic() + pause

    def _load(self, version: int) -> Served:
        model = self.stored.load(self._resources.registry, version)
        read = self.served.recommender.current.updates if self.served else NOTHING
        model = up_to_date(model, self.log, read)  # or hidden items and deleted users would show
        _warm(model.recommender)
        return Served(version, model.manifest, model.recommender)

    async def _catch_up(self) -> Served | None:
        if (served := self.served) is None:
            return None
        stamp = self._resources.stamp.value
        try:
            served.recommender = await asyncio.to_thread(caught_up, served.recommender, self.log)
        except NearkinError as error:
            if not self._log_is_down:
                _log.error("%s Recommendations go on without newer events.", error)
            self._log_is_down = True
        else:
            self._log_is_down = False
        served.stamp = stamp
        return served


def caught_up(recommender: Recommender, log: EventLog) -> Recommender:
    updates = recommender.current.updates
    return recommender.updated(updates.plus(log.since(updates.until)))


def _warm(recommender: Recommender) -> None:
    """Build what is built on first use, so that no request pays for it."""
    graph = recommender.servable.graph
    known = [Request(user, history=[graph.items[0]]) for user in islice(graph.users, 8)]
    recommender.recommend([*known, Request()])
