"""All the models of a store, as one worker process serves them.

The store is the folder or bucket that holds trained models, and the event log is the database of
recorded events. Other workers and programs change both, so this polls them, and has each
`LiveModel` load a newly live version or read new events. It also owns the worker's queues.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

from nearkin.errors import ConflictError, NearkinError, NotFoundError, UnavailableError, suggest
from nearkin.events.database import Database
from nearkin.events.log import NO_HEAD
from nearkin.events.models import read_heads
from nearkin.experiments.report import Report
from nearkin.experiments.running import report_of
from nearkin.placements.report import PlacementReport, placement_report
from nearkin.plugin.registry import Registry
from nearkin.store.removal import remove_model
from nearkin.store.store import Store, StoredModel
from nearkin.store.with_log import log_of
from nearkin_server.serving.batch_queue import BatchQueue
from nearkin_server.serving.impression_writer import ListCounters
from nearkin_server.serving.live_model import LiveModel, Resources
from nearkin_server.serving.shared_run import SharedRun
from nearkin_server.serving.write_stamp import WriteStamp
from nearkin_server.settings import Settings
from nearkin_server.tasks import Tasks

R = TypeVar("R")

SECONDS_BETWEEN_POLLS = 0.25
_SECONDS_TO_FLUSH = 5  # for the last impressions, as the worker stops
_SECONDS_FOR_THE_HEADS = 1  # for the query of where each model's event log ends
_WAITING_REPORTS = 8  # the capacity of the queue for experiments' and placements' reports

_log = logging.getLogger(__name__)


class LiveModels:
    """One worker's models and work queues. It polls the store and the event logs for changes."""

    def __init__(self, settings: Settings, stamp: WriteStamp, tasks: Tasks) -> None:
        self.store = Store(settings.store)
        self.database = Database(self.store.storage.root, settings.events)
        self.registry = Registry()
        for problem in self.registry.indexes.problems:  # loads FAISS before a queue limits it
            _log.warning("%s", problem)
        self.ranking = BatchQueue("ranking", settings.queue, may_use_loop=True)
        self.bulk = BatchQueue("bulk", settings.queue)  # for what would hold up `ranking`
        self._writing = BatchQueue("writing", settings.queue)
        loading = BatchQueue("loading", settings.queue)
        self._reporting = BatchQueue("reporting", _WAITING_REPORTS)
        shown = ListCounters(tasks.registry)
        self._resources = Resources(self.registry, stamp, loading, tasks, shown)
        self._store_task = tasks.add("store", is_vital=True)
        self.known: dict[str, LiveModel] = {}
        self._last_change: bytes | None = None  # the store's, when its models were last read
        self._polls_skipped = 0
        self._read_heads = SharedRun(partial(asyncio.to_thread, read_heads, self.database))

    async def named(self, name: str) -> LiveModel:
        """The model that a request names."""
        name = name or "default"
        if name in self.known:
            return self.known[name]
        stored = self.store.model(name)
        # In an outage, fail at once, or each such request would hold a thread until it times out.
        if self._store_task.is_cut_off:
            raise UnavailableError(f"The model {name} is not loaded. {self._store_task.problem}")
        if not await asyncio.to_thread(stored.versions):
            raise NotFoundError(f"There is no model {name}. {suggest(name, self.known)}")
        return self.adopt(stored)

    async def stored(self) -> list[LiveModel]:
        """The models that are in the store now, including any that this worker has not loaded."""
        return list(map(self.adopt, await asyncio.to_thread(self.store.models)))

    async def remove(self, name: str) -> None:
        """Remove a model from the store, with its event log. The other workers follow."""

        def refuse_to_wait(*_: object, **__: float) -> None:
            raise ConflictError(f"A job is training the model {name}. Cancel it, or wait for it.")

        await asyncio.to_thread(remove_model, self.store.model(name), self.database, refuse_to_wait)
        self._forget(name)

    async def write(self, model: LiveModel, work: Callable[[], R]) -> R:
        """Write to the model's log. The next request to any worker reflects it."""
        self._writing.admit()
        result = await self._writing.run(work)
        await model.await_the_log()  # the writer waits for the catch-up, not the next request
        self._resources.stamp.renew()
        return result

    async def report(self, model: LiveModel, experiment: str) -> Report:
        self._reporting.admit()
        await model.shown.flush()
        weighting = (await model.up_to_date()).recommender.trained.weighting
        read = partial(report_of, model.stored, model.log, weighting, experiment)
        report = await self._reporting.run(read)
        return replace(report, answering=model.who_answers())

    async def placement_report(
        self, model: LiveModel, *, days: int = 0, goal: str = ""
    ) -> PlacementReport:
        self._reporting.admit()
        await model.shown.flush()
        weighting = (await model.up_to_date()).recommender.trained.weighting
        names = model.placements.by_name
        read = partial(placement_report, model.log, weighting, names, days=days, goal=goal)
        return await self._reporting.run(read)

    def is_any_served(self) -> bool:
        return any(model.served for model in self.known.values())

    @asynccontextmanager
    async def following(self) -> AsyncIterator[None]:
        """Load every model. Then take up the promotions and writes of other programs."""
        try:
            found = await self.stored()
            if found and await asyncio.to_thread(self.store.storage.last_change) is None:
                await asyncio.to_thread(self.store.storage.announce_change)  # for `_removed`
        except UnavailableError:
            found = await self._last_seen()
        await asyncio.gather(*(model.refresh() for model in found))
        async with (
            self._store_task.repeating(self._poll_store, self.store.storage.seconds_between_looks),
            self._resources.tasks.add("events").repeating(self._catch_up, SECONDS_BETWEEN_POLLS),
        ):
            yield
        flushes = [model.shown.flush() for model in self.known.values()]
        if flushes:
            await asyncio.wait(flushes, timeout=_SECONDS_TO_FLUSH)

    def close(self) -> None:
        for queue in (
            self.ranking,
            self.bulk,
            self._writing,
            self._reporting,
            self._resources.loading,
        ):
            queue.close()
        self.database.close()

    async def _poll_store(self) -> None:
        """Poll the store, and start refreshing the models if anything has changed."""
        try:
            may_have_changed = await self._find_models_if_due()
        except UnavailableError:
            for model in self.known.values():
                if model.served is None:
                    model.refresh.start()
            raise
        for model in self.known.values():
            if may_have_changed or model.has_failed_to_load:
                model.refresh.start()  # unawaited, so that it holds up no other model
                model.follow_placements.start()  # apart, as a version may take long to load

    async def _find_models_if_due(self) -> bool:
        """Read the store's list of models if it may have changed, and return whether it did so.

        One read of the store's change marker covers all models, so an idle poll costs the same
        however many there are. To find changes made by hand too, n models are read every n polls
        regardless.
        """
        last_change = await asyncio.to_thread(self.store.storage.last_change)
        self._polls_skipped += 1
        is_due = (
            last_change != self._last_change
            or self._polls_skipped >= len(self.known)
            or self._store_task.problem is not None
        )
        if is_due:
            await self._find_models()
            self._last_change = last_change
            self._polls_skipped = 0
        return is_due

    async def _find_models(self) -> None:
        found = {model.stored.name for model in await self.stored()}
        missing = self.known.keys() - found
        if missing:
            for name in await asyncio.to_thread(self._removed, missing, has_others=bool(found)):
                self._forget(name)

    def _removed(self, missing: set[str], *, has_others: bool) -> list[str]:
        """The names in `missing` whose models were really removed.

        A model that is being restored does not count, nor does a store on an unmounted disk.
        """
        if not has_others and self.store.storage.last_change() is None:
            raise UnavailableError(
                f"The store {self.store.storage.location} is missing or empty. "
                "The models that are loaded go on serving."
            )
        states = {name: self.store.model(name).state() for name in missing}
        return [name for name, state in states.items() if not (state.versions or state.live)]

    def _forget(self, name: str) -> None:
        model = self.known.pop(name, None)
        if model is not None:
            for task in model.tasks:
                self._resources.tasks.remove(task)
            _log.info("The model %s was removed, and is served no more.", name)

    async def _catch_up(self) -> None:
        """Start each model's pending work: reading its log, recounts, and writing impressions.

        One query tells which logs have grown. If it fails, every model tries to read its own log,
        and so reports the cause itself.
        """
        if not self.known:
            return
        heads = None
        with suppress(NearkinError, TimeoutError):
            async with asyncio.timeout(_SECONDS_FOR_THE_HEADS):
                heads = await self._read_heads()
        for name, model in self.known.items():
            end_of_log = None if heads is None else heads.get(name, NO_HEAD).mark
            if model.is_behind(end_of_log):
                model.catch_up.start()
            if model.recounts.are_due:
                model.recounts.run.start()
            if model.shown.has_work:
                model.shown.flush.start()

    async def _last_seen(self) -> list[LiveModel]:
        """The models in this machine's cache, for a start while the store is down."""
        seen = await asyncio.to_thread(self.store.last_seen().models)
        return [self.adopt(self.store.model(stored.name)) for stored in seen]

    def adopt(self, stored: StoredModel) -> LiveModel:
        """Return the `LiveModel` of a stored model, creating it on first use without loading it."""
        if stored.name not in self.known:
            log = log_of(stored, self.database)
            self.known[stored.name] = LiveModel(stored, log, self._resources)
        return self.known[stored.name]
