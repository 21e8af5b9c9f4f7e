"""Any stored version, opened for the console with all that the event log holds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from nearkin.events.current import bring_up_to_date
from nearkin.events.log import Watermark
from nearkin.model import Model
from nearkin_server.console.projection import Projection, project
from nearkin_server.serving.batch_queue import BatchQueue
from nearkin_server.serving.live_model import LiveModel
from nearkin_server.serving.live_models import LiveModels

R = TypeVar("R")

_KEPT_OPEN = 3
_WAITING_PAGES = 32


@dataclass(eq=False)
class OpenVersion:
    version: int
    model: Model
    mark: Watermark

    @cached_property
    def projection(self) -> Projection:
        servable = self.model.servable
        return project(servable.embedding.keys, servable.graph.popularity)


class OpenVersions:
    """They have a thread of their own, so that no recommendation waits in line behind a page."""

    def __init__(self, models: LiveModels) -> None:
        self._registry = models.registry
        self._queue = BatchQueue("console", _WAITING_PAGES)
        self._open: dict[tuple[str, int], OpenVersion] = {}  # the last one used comes last

    async def view(self, model: LiveModel, version: int, look: Callable[[OpenVersion], R]) -> R:
        self._queue.admit()
        return await self._queue.run(lambda: look(self._current(model, version)))

    def close(self) -> None:
        self._queue.close()

    def _current(self, model: LiveModel, version: int) -> OpenVersion:
        name = model.stored.name, version
        opened = self._open.pop(name, None)
        if opened is None or opened.model.manifest != model.stored.manifest(version):
            opened = self._load(model, version)
        changes = model.log.since(opened.mark)
        changes.apply(opened.model.recommender.live)
        opened.mark = changes.until
        self._open = dict([*self._open.items(), (name, opened)][-_KEPT_OPEN:])
        return opened

    def _load(self, model: LiveModel, version: int) -> OpenVersion:
        if (served := model.served) is not None and served.version == version:
            loaded = Model(served.recommender.servable, served.manifest)  # which nothing changes
        else:
            loaded = model.stored.load(self._registry, version)
        return OpenVersion(version, loaded, bring_up_to_date(loaded, model.log))
