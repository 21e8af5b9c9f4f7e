"""The commands `nearkin backup` and `nearkin restore`: a whole store to one file, and back."""

from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

from nearkin.cli import flags, output
from nearkin.cli.config import Config

if TYPE_CHECKING:
    from nearkin.store.backup import States

File = Annotated[str, typer.Argument(metavar="FILE", help="A zip file, here or in s3://.")]


def backup(
    file: File,
    store: flags.StoreDir = flags.DEFAULT_STORE,
    events: flags.EventsUrl = None,
    config: Config = None,
) -> None:
    """Write every model's versions and event log to one file. Servers and jobs can go on."""
    from nearkin.events.database import Database
    from nearkin.store.backup import back_up
    from nearkin.store.store import Store

    source = Store(store)
    with closing(Database(source.storage.root, events)) as database:
        _print(back_up(source, database, file))
    print(f"Backed up to {file}.")


def restore(
    file: File,
    overwrite: Annotated[
        bool, typer.Option("--force", help="Replace the models that the store has already.")
    ] = False,
    store: flags.StoreDir = flags.DEFAULT_STORE,
    events: flags.EventsUrl = None,
    config: Config = None,
) -> None:
    """Put a backup's models into a store, and their events into its log, of whatever kinds."""
    from nearkin.events.database import Database
    from nearkin.store import backup
    from nearkin.store.store import Store

    target = Store(store)
    with closing(Database(target.storage.root, events)) as database:
        with output.shown_progress() as progress:
            states = backup.restore(file, target, database, force=overwrite, progress=progress)
        _print(states)
    print(f"Restored to {target.storage.location}, with the event log {database.name}.")


def _print(states: "States") -> None:
    rows = ([name, len(state.versions), state.live or "none"] for name, state in states.items())
    output.print_table(["model", "versions", "live"], rows)
