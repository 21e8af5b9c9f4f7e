"""`nearkin similar`, `audience` and `nearkin vectors`"""

from typing import Annotated

import typer

from nearkin.cli import flags, output
from nearkin.cli.attributes import parse_filter
from nearkin.cli.config import Config
from nearkin.cli.recommend import Every, Exclude, Some
from nearkin.errors import InputError
from nearkin.plugin.registry import Registry
from nearkin.query.request import Request


def _file(flag: str, help: str) -> object:
    return typer.Option(
        flag, metavar="FILE", help=f"{help} A .csv or .parquet file, here or in s3://."
    )


def similar(
    asked: Annotated[list[str] | None, typer.Argument(metavar="ITEM...", help="Item ids.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every item of the model.")] = False,
    k: Annotated[int, typer.Option("-k", min=1, help="Items in each list.")] = 10,
    exclude: Exclude = None,
    every: Every = None,
    some: Some = None,
    file: Annotated[str | None, _file("--output", "Where to write the lists.")] = None,
    store: flags.StoreDir = flags.DEFAULT_STORE,
    model: flags.ModelName = "default",
    events: flags.EventsUrl = None,
    config: Config = None,
) -> None:
    """Show the items most like some items, or write every item's to a file."""
    import numpy as np

    from nearkin.export.lists import write_similar
    from nearkin.store.current import load_current
    from nearkin.store.store import Store

    if everything == bool(asked):
        raise InputError("Name one or more items, or give --all, but not both.")
    recommender = load_current(Store(store).model(model), Registry(), events).recommender
    catalog, title = recommender.trained.catalog, recommender.items.title
    items = asked or recommender.items.ids(np.arange(len(recommender.items)))
    filter = parse_filter(every or [], some or [], catalog)
    request = Request(k=k, exclude=exclude or (), filter=filter)
    if file is not None:
        with output.shown_progress() as progress:
            write_similar(file, recommender, items, request, progress)
        return
    for item in items:
        answer = recommender.similar([item], request)[0]
        print(output.printable(f"Item {item} {title(item)}".rstrip()))
        rows = [
            [rank, other, f"{score:.4g}", title(other)]
            for rank, (other, score, _) in enumerate(answer, 1)
        ]
        output.print_table([], rows, indent="  ")


def audience(
    item: Annotated[str, typer.Argument(metavar="ITEM", help="An item's id.")],
    k: Annotated[int, typer.Option("-k", min=1, help="Users in the list.")] = 10,
    include_seen: Annotated[
        bool, typer.Option("--include-seen", help="Name users who already have it, too.")
    ] = False,
    file: Annotated[str | None, _file("--output", "Where to write the list.")] = None,
    store: flags.StoreDir = flags.DEFAULT_STORE,
    model: flags.ModelName = "default",
    events: flags.EventsUrl = None,
    config: Config = None,
) -> None:
    """Show the users most likely to want an item."""
    from nearkin.export.lists import write_audience
    from nearkin.store.current import load_current
    from nearkin.store.store import Store

    current = load_current(Store(store).model(model), Registry(), events)
    answer = current.audience(item, k, include_seen=include_seen)
    if file is not None:
        write_audience(file, item, answer)
        return
    print(output.printable(f"Item {item} {current.recommender.items.title(item)}".rstrip()))
    rows = [[rank, user, f"{score:.4g}"] for rank, (user, score, _) in enumerate(answer, 1)]
    output.print_table([], rows, indent="  ")


def vectors(
    user_file: Annotated[str | None, _file("--users", "Where to write users' vectors.")] = None,
    item_file: Annotated[str | None, _file("--items", "Where to write items' vectors.")] = None,
    store: flags.StoreDir = flags.DEFAULT_STORE,
    model: flags.ModelName = "default",
    events: flags.EventsUrl = None,
    config: Config = None,
) -> None:
    """Write user and item vectors, aligned with those of the version before."""
    from nearkin.export.vectors import write_item_vectors, write_user_vectors
    from nearkin.store.current import load_current
    from nearkin.store.store import Store

    if user_file == item_file:
        raise InputError("Give --users FILE, --items FILE, or both with a file each.")
    current = load_current(Store(store).model(model), Registry(), events)
    if user_file is not None:
        write_user_vectors(user_file, current.recommender)
    if item_file is not None:
        write_item_vectors(item_file, current.recommender)
    if (review := current.manifest.review) and not review.aligned:
        output.note(
            f"Warning: These vectors are not aligned with version {review.against}'s. "
            "To keep their length the same, train with --set dim=N."
        )
