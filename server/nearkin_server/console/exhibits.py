"""Any stored version, opened for the console with all that the event log holds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from nearkin.events.current import bring_up_to_date
from nearkin.events.log import Watermark
from nearkin.model import Model
from nearkin_server.console.projection import Projection, project
from nearkin_server.serving.lane import Lane
from nearkin_server.serving.live_model import LiveModel
from nearkin_server.serving.live_models import LiveModels

R = TypeVar("R")

_KEPT_OPEN = 3
_WAITING_PAGES = 32


@dataclass(eq=False)
class Exhibit:
    version: int
    model: Model
    mark: Watermark

    @cached_property
    def projection(self) -> Projection:
        servable = self.model.servable
        return project(servable.embedding.keys, servable.graph.popularity)


class Exhibits:
    """They have a thread of their own, so that no recommendation waits in line behind a page."""

    def __init__(self, models: LiveModels) -> None:
        self._registry = models.registry
        self._lane = Lane("console", _WAITING_PAGES)
        self._open: dict[tuple[str, int], Exhibit] = {}  # the last one used comes last

    async def view(self, model: LiveModel, version: int, look: Callable[[Exhibit], R]) -> R:
        self._lane.admit()
        return await self._lane.run(lambda: look(self._current(model, version)))

    def close(self) -> None:
        self._lane.close()

    def _current(self, model: LiveModel, version: int) -> Exhibit:
        name = model.stored.name, version
        exhibit = self._open.pop(name, None)
        if exhibit is None or exhibit.model.manifest != model.stored.manifest(version):
            exhibit = self._load(model, version)
        changes = model.log.since(exhibit.mark)
        changes.apply(exhibit.model.recommender.live)
        exhibit.mark = changes.until
        self._open = dict([*self._open.items(), (name, exhibit)][-_KEPT_OPEN:])
        return exhibit

    def _load(self, model: LiveModel, version: int) -> Exhibit:
        if (served := model.served) is not None and served.version == version:
            loaded = Model(served.recommender.servable, served.manifest)  # which nothing changes
        else:
            loaded = model.stored.load(self._registry, version)
        return Exhibit(version, loaded, bring_up_to_date(loaded, model.log))
