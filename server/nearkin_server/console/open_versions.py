"""Any stored version, opened for the console with all that the event log holds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.data.updates import NOTHING
from nearkin.manifest import Manifest
from nearkin.pipeline.recommender import Recommender
from nearkin.store.current import up_to_date
from nearkin_server.console.projection import project
from nearkin_server.serving.batch_queue import BatchQueue
from nearkin_server.serving.live_model import LiveModel, caught_up
from nearkin_server.serving.live_models import LiveModels

R = TypeVar("R")

_KEPT_OPEN = 3
_MAPPED_ITEMS = 800
_WAITING_PAGES = 32


@dataclass(eq=False)
class OpenVersion:
    manifest: Manifest
    recommender: Recommender

    @cached_property
    def projection(self) -> tuple[Rows, Floats]:
        """The rows of the most popular items, and their places on a map."""
        model = self.recommender.trained
        rows = np.argsort(-model.graph.popularity, kind="stable")[:_MAPPED_ITEMS]
        places = project(model.score.match.vectors(rows)[0])
        return rows[: len(places)], places


class OpenVersions:
    """They have a thread of their own, so that no recommendation waits in line behind a page."""

    def __init__(self, models: LiveModels) -> None:
        self._registry = models.registry
        self._queue = BatchQueue("console", _WAITING_PAGES)
        self._open: dict[tuple[str, int, str], OpenVersion] = {}  # the last used comes last

    async def view(self, model: LiveModel, version: int, look: Callable[[OpenVersion], R]) -> R:
        self._queue.admit()
        return await self._queue.run(lambda: look(self._current(model, version)))

    def close(self) -> None:
        self._queue.close()

    def _current(self, model: LiveModel, version: int) -> OpenVersion:
        served = model.served  # it answers, whatever has become of its files
        known = {served.version: served.identity} if served else {}
        identity = known.get(version) or model.stored.identity(version)
        name = model.stored.name, version, identity
        opened = self._open.pop(name, None) or self._load(model, *name[1:])
        opened.recommender = caught_up(opened.recommender, opened.manifest, model.log)
        self._open = dict([*self._open.items(), (name, opened)][-_KEPT_OPEN:])
        return opened

    def _load(self, model: LiveModel, version: int, identity: str) -> OpenVersion:
        if (served := model.served) is not None and served.identity == identity:
            return OpenVersion(served.manifest, served.recommender)
        read = served.recommender.state.updates if served else NOTHING
        loaded = up_to_date(model.stored.load(self._registry, version), model.log, read)
        return OpenVersion(loaded.manifest, loaded.recommender)
