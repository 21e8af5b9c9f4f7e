"""Removes a model with its event log, so that its name can start afresh."""

from nearkin.errors import StoreError
from nearkin.events.database import Database
from nearkin.events.models import erase_log, read_heads
from nearkin.plugin.run import Progress
from nearkin.store.log_owner import place_of
from nearkin.store.store import StoredModel
from nearkin.store.with_log import log_of


def remove_model(stored: StoredModel, database: Database, waiting: Progress) -> None:
    """Remove the model's versions and state, and then erase its events.

    If this is interrupted, the model is either whole or gone, and a second call removes the rest.
    If a training job on the model has to end first, `waiting` is called, and may raise to give up.
    """
    head = read_heads(database).get(stored.name)
    if head is None and not stored.storage.times(stored.name):
        stored.require()  # nothing is left of it, so this raises
    with stored.turn_to_train(waiting):
        if stored.versions():
            log_of(stored, database).require()  # another store may have a model of this name
        elif head is not None and head.store not in ("", place_of(stored)):
            raise StoreError(
                f"In the event log {database.name}, the model {stored.name} is that of the store "
                f"{head.store}. Name that store with --store. If it is gone, run "
                "`nearkin adopt-log` first."
            )
        stored.storage.remove_model(stored.name)
        stored.storage.announce_change()
        erase_log(database, stored.name)
