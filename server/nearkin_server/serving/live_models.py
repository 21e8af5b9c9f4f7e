"""All the models of a store, as one worker serves them."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

from nearkin.errors import NotFoundError
from nearkin.events.database import Database
from nearkin.events.log import EventLog
from nearkin.plugin.registry import Registry
from nearkin.store.store import Store, StoredModel
from nearkin_server.serving.batch_queue import BatchQueue
from nearkin_server.serving.live_model import LiveModel, Resources
from nearkin_server.serving.write_stamp import WriteStamp
from nearkin_server.settings import Settings
from nearkin_server.tasks import Tasks

R = TypeVar("R")

SECONDS_BETWEEN_LOOKS = 0.25

_log = logging.getLogger(__name__)


class LiveModels:
    def __init__(self, settings: Settings, stamp: WriteStamp, tasks: Tasks) -> None:
        self.store = Store(settings.store)
        self.database = Database(settings.store, settings.events)
        self.registry = Registry()
        for problem in self.registry.indexes.problems:  # loads FAISS before a queue limits it
            _log.warning("%s", problem)
        self.ranking = BatchQueue("ranking", settings.queue)
        self.bulk = BatchQueue("bulk", settings.queue)  # for what would hold up `ranking`
        self._writing = BatchQueue("writing", settings.queue)
        loading = BatchQueue("loading", settings.queue)
        self._resources = Resources(self.registry, stamp, loading, tasks)
        self.known: dict[str, LiveModel] = {}

    def __getitem__(self, name: str) -> LiveModel:
        """The model that a request names."""
        name = name or "default"
        if name in self.known:
            return self.known[name]
        stored = self.store.model(name)
        if not stored.versions():
            raise NotFoundError(f"There is no model {name}. ListModels names them; Train adds one.")
        return self._adopt(stored)

    async def write(self, model: LiveModel, work: Callable[[], R]) -> R:
        """Write to the model's log. The next request to any worker reflects it."""
        self._writing.admit()
        result = await self._writing.run(work)
        await model.await_the_log()  # so the writer waits for that, and not the next request
        self._resources.stamp.renew()
        return result

    def is_any_served(self) -> bool:
        return any(model.served for model in self.known.values())

    @asynccontextmanager
    async def following(self) -> AsyncIterator[None]:
        """Load every model. Then take up the promotions and writes of other programs."""
        await asyncio.gather(*(self._adopt(stored).refresh() for stored in self.store.models()))
        task = self._resources.tasks.add("store", is_vital=True)
        async with task.repeating(self._look, SECONDS_BETWEEN_LOOKS):
            yield

    def close(self) -> None:
        for queue in self.ranking, self.bulk, self._writing, self._resources.loading:
            queue.close()
        self.database.close()

    async def _look(self) -> None:
        for model in self.known.values():
            model.refresh().cancel()  # it runs on; a slow model must not hold up the others
            model.catch_up().cancel()
        for stored in await asyncio.to_thread(self.store.models):
            self._adopt(stored)

    def _adopt(self, stored: StoredModel) -> LiveModel:
        if stored.name not in self.known:
            log = EventLog(self.database, stored.name)
            self.known[stored.name] = LiveModel(stored, log, self._resources)
        return self.known[stored.name]
