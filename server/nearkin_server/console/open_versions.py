"""Opens any stored version of a model for the console's pages, not only those in service.

A page may preview or compare an old or a refused version. Such a version is loaded on demand, and
brought up to date with the events that were recorded since its training.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TypeVar

from nearkin.data.updates import NOTHING
from nearkin.pipeline.recommender import Recommender
from nearkin.store.with_log import up_to_date
from nearkin.threads import limit_threads
from nearkin_server.serving.live_model import LiveModel, caught_up
from nearkin_server.serving.live_models import LiveModels
from nearkin_server.serving.loading import Served
from nearkin_server.statuses import ExhaustedError

R = TypeVar("R")

_KEPT_OPEN = 3  # versions, beside those in service
_THREADS = 4
_MOST_PAGES = 32  # under way or waiting


@dataclass(eq=False)
class _Slot:
    """For one version. Only the pages of that version wait while it loads."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    loaded: Served | None = None


class OpenVersions:
    """Runs a page's work on a version, and loads that version if it is not in service.

    The work has threads of its own, so that no request to the API waits behind a page.
    """

    def __init__(self, models: LiveModels) -> None:
        self._registry = models.registry
        self._threads = ThreadPoolExecutor(_THREADS, "console", initializer=limit_threads)
        self._pages = 0
        # The same arguments give the same slot, until newer ones push it out.
        self._slot = lru_cache(_KEPT_OPEN)(lambda model, version, identity: _Slot())

    async def view(self, model: LiveModel, version: int, read: Callable[[Recommender], R]) -> R:
        """Return what `read` makes of the version's recommender."""
        if self._pages >= _MOST_PAGES:
            raise ExhaustedError("The console is making too many pages. Try again shortly.")
        self._pages += 1
        try:
            if model.served is not None:
                await model.up_to_date()  # as a request does, so that it reflects every write
            work = self._threads.submit(lambda: read(self._recommender(model, version)))
            return await asyncio.wrap_future(work)
        finally:
            self._pages -= 1

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    def _recommender(self, model: LiveModel, version: int) -> Recommender:
        """For a version in service, the one in memory, even if its files are damaged or gone."""
        live = model.served
        arms = model.arms
        if live is not None and live.version == version:
            return live.recommender
        if arms is not None and version in arms.versions:
            return arms.versions[version].recommender

        identity = model.stored.identity(version)
        slot = self._slot(model.stored.name, version, identity)
        with slot.lock:
            loaded = slot.loaded or self._load(model, version, identity)
            loaded.recommender = caught_up(loaded.recommender, loaded.manifest, model.log)
            slot.loaded = loaded
            return loaded.recommender

    def _load(self, model: LiveModel, version: int, identity: str) -> Served:
        live = model.served
        read = live.recommender.state.updates if live else NOTHING
        loaded = up_to_date(model.stored.load(self._registry, version), model.log, read)
        return Served(version, identity, loaded.manifest, loaded.recommender)
