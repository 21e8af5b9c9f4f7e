"""Commands that manage the store: `versions`, `promote`, `rollback`, `prune`, `remove-model`.

Each training stores a numbered version of a model, and the live one answers requests. To promote a
version is to make it live. The gate is the set of checks that a new version must pass for a
training to promote it.
"""

import time
from contextlib import closing
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from nearkin.cli import flags, output
from nearkin.cli.config import Config
from nearkin.cli.experiment import print_shares
from nearkin.errors import ConflictError, InputError

if TYPE_CHECKING:
    from nearkin.store.erasure import Erasure
    from nearkin.store.listing import Listed
    from nearkin.store.store import StoredModel

_HEADER = "version state created method events users items ndcg@20 popularity moved"


def versions(
    as_json: flags.Json = False,
    store: flags.StoreDir = flags.DEFAULT_STORE,
    model: flags.ModelName = "default",
    config: Config = None,
) -> None:
    """List a model's versions: their data, their quality, and how far their lists moved."""
    from nearkin.store.listing import list_versions
    from nearkin.store.store import Store

    stored = Store(store).model(model)
    stored.require()
    listed = list(list_versions(stored))
    if as_json:
        output.print_json([_as_json(entry) for entry in listed])
        return
    output.print_table(_HEADER.split(), map(_row, listed))
    print_shares(stored)
    for entry in listed:
        if entry.reasons:
            heading = f"\nVersion {entry.version} ({entry.state}):"
            print(output.printable("\n- ".join([heading, *entry.reasons])))


def promote(
    version: Annotated[int, typer.Argument(metavar="N", help="One of `nearkin versions`.")],
    store: flags.StoreDir = flags.DEFAULT_STORE,
    model: flags.ModelName = "default",
    config: Config = None,
) -> None:
    """Make a version the live one, whatever the gate said of it."""
    from nearkin.store.store import Store

    stored = Store(store).model(model)
    stored.promote(version)
    output.warn(stored.manifest(version).objections)
    print(f"Version {version} of the model {model} is live.")
    print_shares(stored)


def rollback(
    store: flags.StoreDir = flags.DEFAULT_STORE,
    model: flags.ModelName = "default",
    config: Config = None,
) -> None:
    """Return to the version that was live before, and stop an experiment that has this one."""
    from nearkin.store.store import Store

    stored = Store(store).model(model)
    running = stored.state().experiment
    print(f"Version {stored.rollback()} of the model {model} is live again.")
    if running is not None and stored.state().experiment is None:
        print(f"The experiment {running.name} is stopped, as the version rolled back was an arm.")
    print_shares(stored)


def prune(
    keep: Annotated[
        int | None, typer.Option(min=1, help="How many of the newest versions to keep.")
    ] = None,
    deleted_users: Annotated[
        bool,
        typer.Option(
            "--deleted-users",
            help="Remove every version that holds a deleted user, with the checkpoints, uploads, "
            "records of jobs and cached copies. The status is 1 if a version had to be spared.",
        ),
    ] = False,
    events_older_than: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="Also erase the recorded events of this age, such as 365d, that the live version "
            "was trained on, and the logged lists. Later training lacks them, unless its data has "
            "them.",
        ),
    ] = None,
    store: flags.StoreDir = flags.DEFAULT_STORE,
    model: flags.ModelName = "default",
    events: flags.EventsUrl = None,
    config: Config = None,
) -> None:
    """Remove old versions, but never the live one, the one before it, or an experiment's."""
    from nearkin.store.store import Store

    if keep is None and not deleted_users and events_older_than is None:
        raise InputError("Say what to remove: --keep N, --deleted-users or --events-older-than.")
    stored = Store(store).model(model)
    stored.require()
    if events_older_than is not None:
        _drop_events(stored, events, flags.seconds("--events-older-than", events_older_than))
    removed = [] if keep is None else stored.prune(keep)
    spared = []
    if deleted_users:
        erasure = _erase_deleted_users(stored, events)
        removed += erasure.removed
        spared = erasure.spared
        print(f"Uploads removed: {erasure.uploads:,}")
    _print_versions("Removed", sorted(removed))
    _print_versions("Kept", stored.versions())
    if spared:
        remedy = (
            "Train a version that goes live, or promote one that was trained since the deletion, "
            "and end the experiments. Then prune again."
        )
        raise ConflictError("\n".join([*spared, remedy]))


def _print_versions(heading: str, numbers: list[int]) -> None:
    print(f"{heading}: {', '.join(map(str, numbers)) or 'none'}")


def _drop_events(stored: "StoredModel", events: str | None, age: float) -> None:
    from nearkin.events.impressions import ImpressionLog
    from nearkin.plugin.registry import Registry
    from nearkin.store.with_log import open_log

    live = stored.load(Registry())
    before = time.time() - age
    with open_log(stored, events) as log:
        erased, spared = log.drop_events(before, live.manifest.mark, live.trained.weighting)
        lists = ImpressionLog(log).prune_all(before)
    print(f"Events erased: {erased:,}")
    if lists:
        print(f"Logged lists erased: {lists:,}")
    if spared:
        print(f"Old events kept, as the live version was not trained on them: {spared:,}")


def _erase_deleted_users(stored: "StoredModel", events: str | None) -> "Erasure":
    from nearkin.plugin.registry import Registry
    from nearkin.store.erasure import erase_deleted_users
    from nearkin.store.with_log import open_log

    with (
        open_log(stored, events) as log,
        output.shown_progress() as progress,
        stored.turn_to_train(progress),  # a job under way may have read the user
    ):
        return erase_deleted_users(stored, log, Registry())


def remove_model(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The model's name.")],
    store: flags.StoreDir = flags.DEFAULT_STORE,
    events: flags.EventsUrl = None,
    config: Config = None,
) -> None:
    """Remove a model for good: its versions, its experiments and its event log."""
    from nearkin.events.database import Database
    from nearkin.store import removal
    from nearkin.store.store import Store

    stored = Store(store).model(name)
    with closing(Database(stored.storage.root, events)) as database:
        with output.shown_progress() as progress:
            removal.remove_model(stored, database, progress)
        print(f"The model {name} is removed, with its entries in the event log {database.name}.")


def _as_json(entry: "Listed") -> dict[str, object]:
    return {
        "version": entry.version,
        "live": entry.state == "live",
        "state": entry.state,
        "reasons": entry.reasons,
        **(asdict(entry.manifest) if entry.manifest else {}),
    }


def _row(entry: "Listed") -> list[object]:
    cells: list[object] = [entry.version, entry.state]
    manifest = entry.manifest
    if manifest is None:
        return cells + [""] * (len(_HEADER.split()) - len(cells))
    data = manifest.data
    quality = manifest.metrics
    review = manifest.review
    cells += [manifest.created, manifest.method, data.events, data.users, data.items]
    if quality is None:
        cells += ["", ""]
    else:
        cells += [f"{100 * row['ndcg@20']:.2f}" for row in (quality.model, quality.popularity)]
    if review is None or review.moved is None:
        return [*cells, ""]
    return [*cells, f"{review.moved:.0%} from {review.against}"]
