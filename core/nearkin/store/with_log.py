"""Opens a stored model's event log, and applies the events that came after a version's training.

A version never changes, while its event log keeps growing. `load_current` joins the two, so that
commands and the Python API answer as a server would.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from nearkin.data.updates import NOTHING, Updates
from nearkin.events.database import Database
from nearkin.events.log import EventLog
from nearkin.model import Model
from nearkin.placements.placements import Placements
from nearkin.plugin.registry import Registry
from nearkin.store.log_owner import LogOwner
from nearkin.store.store import StoredModel


@contextmanager
def open_log(stored: StoredModel, url: str | None = None) -> Iterator[EventLog]:
    """A model's log: at the URL, or else in its store."""
    with closing(Database(stored.storage.root, url)) as database:
        yield log_of(stored, database)


def log_of(stored: StoredModel, database: Database) -> EventLog:
    return EventLog(database, stored.name, LogOwner(stored, database))


def load_current(
    stored: StoredModel, registry: Registry, url: str | None = None, version: int | None = None
) -> Model:
    """A version, by default the live one, with the placements and all that its log holds."""
    placements = Placements(stored.state().placements)
    model = replace(stored.load(registry, version), placements=placements)
    with open_log(stored, url) as log:
        return up_to_date(model, log)


def up_to_date(model: Model, log: EventLog, read: Updates = NOTHING) -> Model:
    """The model with the log's updates since training. It reuses updates already `read`."""
    return replace(model, updates=log.after_training(model.manifest.mark, read))
