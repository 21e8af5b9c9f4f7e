"""`nearkin versions`, `promote`, `rollback` and `prune`"""

import time
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from nearkin.cli import flags, output
from nearkin.cli.config import Config
from nearkin.cli.experiment import print_shares

if TYPE_CHECKING:
    from nearkin.store.listing import Listed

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
    keep: Annotated[int, typer.Option(min=1, help="How many of the newest versions to keep.")],
    events_older_than: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="Also erase the recorded events of this age, such as 365d, that the live version "
            "was trained on. Later training lacks them, unless its data has them.",
        ),
    ] = None,
    store: flags.StoreDir = flags.DEFAULT_STORE,
    model: flags.ModelName = "default",
    events: flags.EventsUrl = None,
    config: Config = None,
) -> None:
    """Remove old versions, but never the live one, the one before it, or an experiment's."""
    from nearkin.plugin.registry import Registry
    from nearkin.store.current import open_log
    from nearkin.store.store import Store

    stored = Store(store).model(model)
    stored.require()
    if events_older_than is not None:
        before = time.time() - flags.seconds("--events-older-than", events_older_than)
        live = stored.load(Registry())
        with open_log(stored, events) as log:
            erased, spared = log.drop_events(before, live.manifest.mark, live.servable.weighting)
        print(f"Events erased: {erased:,}")
        if spared:
            print(f"Old events kept, as the live version was not trained on them: {spared:,}")
    for heading, numbers in ("Removed", stored.prune(keep)), ("Kept", stored.versions()):
        print(f"{heading}: {', '.join(map(str, numbers)) or 'none'}")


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
    if (manifest := entry.manifest) is None:
        return cells + [""] * (len(_HEADER.split()) - len(cells))
    data, quality, review = manifest.data, manifest.metrics, manifest.review
    cells += [manifest.created, manifest.method, data.events, data.users, data.items]
    if quality is None:
        cells += ["", ""]
    else:
        cells += [f"{100 * row['ndcg@20']:.2f}" for row in (quality.model, quality.popularity)]
    if review is None or review.moved is None:
        return [*cells, ""]
    return [*cells, f"{review.moved:.0%} from {review.against}"]
