"""The commands that query the live model without a server, and print or export the result.

They are `nearkin similar`, `audience`, `similar-users` and `vectors`.
"""

from typing import TYPE_CHECKING, Annotated

import typer

from nearkin.cli import flags, output
from nearkin.cli.attributes import parse_filter
from nearkin.cli.config import Config
from nearkin.errors import InputError
from nearkin.plugin.registry import Registry

if TYPE_CHECKING:
    from nearkin.model import Model
    from nearkin.query.request import Recommendations

UserFilters = Annotated[
    list[str] | None,
    typer.Option(
        "--filter",
        metavar="CONDITION",
        help="On users' attributes, such as country=DE or age=18..30. Repeatable.",
    ),
]


def _output_flag(flag: str, help: str) -> object:
    return typer.Option(
        flag, metavar="FILE", help=f"{help} A .csv or .parquet file, here or in s3://."
    )


def similar(
    item_ids: Annotated[
        list[str] | None, typer.Argument(metavar="ITEM...", help="Item ids.")
    ] = None,
    all_items: Annotated[bool, typer.Option("--all", help="Every item of the model.")] = False,
    k: Annotated[int, typer.Option("-k", min=1, help="Items in each list.")] = 10,
    exclude: flags.Exclude = None,
    filters: flags.Filters = None,
    any_filters: flags.AnyFilters = None,
    file: Annotated[str | None, _output_flag("--output", "Where to write the lists.")] = None,
    store: flags.StoreDir = flags.DEFAULT_STORE,
    model: flags.ModelName = "default",
    events: flags.EventsUrl = None,
    threads: flags.Threads = None,
    config: Config = None,
) -> None:
    """Show the items most like some items, or write every item's to a file."""
    import numpy as np

    from nearkin.export.neighbours import write_similar
    from nearkin.query.request import Request

    if all_items == bool(item_ids):
        raise InputError("Name one or more items, or give --all, but not both.")
    recommender = _live_model(store, model, events).recommender
    catalog = recommender.trained.catalog
    title = recommender.items.title
    items = item_ids or recommender.items.ids(np.arange(len(recommender.items)))
    filter = parse_filter(filters or [], any_filters or [], catalog)
    request = Request(k=k, exclude=exclude or (), filter=filter)
    if file is not None:
        with output.shown_progress() as progress:
            write_similar(file, recommender, items, request, progress, threads)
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
    filters: UserFilters = None,
    any_filters: flags.AnyFilters = None,
    file: Annotated[str | None, _output_flag("--output", "Where to write the list.")] = None,
    store: flags.StoreDir = flags.DEFAULT_STORE,
    model: flags.ModelName = "default",
    events: flags.EventsUrl = None,
    config: Config = None,
) -> None:
    """Show the users most likely to take an item next."""
    from nearkin.export.neighbours import write_audience

    current = _live_model(store, model, events)
    filter = parse_filter(filters or [], any_filters or [], current.trained.user_table)
    answer = current.audience(item, k, include_seen=include_seen, filter=filter)
    if file is not None:
        write_audience(file, item, answer)
        return
    print(output.printable(f"Item {item} {current.recommender.items.title(item)}".rstrip()))
    _print_users(answer)


def similar_users(
    seeds: Annotated[
        list[str], typer.Argument(metavar="USER...", help="One user's id, or those of a group.")
    ],
    k: Annotated[int, typer.Option("-k", min=1, help="Users in the list.")] = 10,
    filters: UserFilters = None,
    any_filters: flags.AnyFilters = None,
    file: Annotated[str | None, _output_flag("--output", "Where to write the list.")] = None,
    store: flags.StoreDir = flags.DEFAULT_STORE,
    model: flags.ModelName = "default",
    events: flags.EventsUrl = None,
    config: Config = None,
) -> None:
    """Show the users whose taste is most like that of one user, or of a group."""
    from nearkin.export.neighbours import write_similar_users

    current = _live_model(store, model, events)
    filter = parse_filter(filters or [], any_filters or [], current.trained.user_table)
    answer = current.similar_users(seeds, k, filter=filter)
    with_events, _ = current.recommender.user_tastes(seeds)
    if len(with_events) < len(seeds):
        output.note(
            f"Warning: Only {len(with_events):,} of the {len(seeds):,} users counted, as the "
            "others have no events. Check their ids."
        )
    if file is not None:
        write_similar_users(file, answer)
        return
    print(output.printable(f"User {seeds[0]}" if len(seeds) == 1 else f"{len(seeds):,} users"))
    _print_users(answer)


def vectors(
    user_file: Annotated[
        str | None, _output_flag("--users", "Where to write users' vectors.")
    ] = None,
    item_file: Annotated[
        str | None, _output_flag("--items", "Where to write items' vectors.")
    ] = None,
    taste_file: Annotated[
        str | None, _output_flag("--tastes", "Where to write users' tastes.")
    ] = None,
    store: flags.StoreDir = flags.DEFAULT_STORE,
    model: flags.ModelName = "default",
    events: flags.EventsUrl = None,
    config: Config = None,
) -> None:
    """Write user and item vectors, aligned with those of the version before."""
    from nearkin.export.vectors import write_item_vectors, write_user_tastes, write_user_vectors

    files = [file for file in (user_file, item_file, taste_file) if file is not None]
    if not files or len(set(files)) < len(files):
        raise InputError("Give --users FILE, --items FILE or --tastes FILE, with a file each.")
    current = _live_model(store, model, events)
    if user_file is not None:
        write_user_vectors(user_file, current)
    if item_file is not None:
        write_item_vectors(item_file, current)
    if taste_file is not None:
        write_user_tastes(taste_file, current)
    print(f"The vectors are in the space {current.manifest.space}.")
    review = current.manifest.review
    if review is not None and not review.aligned:
        output.note(
            f"Warning: These vectors are not aligned with version {review.against}'s. They are in "
            "a new space, so replace all that you made from those."
        )


def _live_model(store: flags.StoreDir, model: str, events: str | None) -> "Model":
    from nearkin.store.store import Store
    from nearkin.store.with_log import load_current

    return load_current(Store(store).model(model), Registry(), events)


def _print_users(answer: "Recommendations") -> None:
    rows = [[rank, user, f"{score:.4g}"] for rank, (user, score, _) in enumerate(answer, 1)]
    output.print_table([], rows, indent="  ")
