"""`nearkin recommend`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nearkin.cli import flags, output
from nearkin.cli.config import Config
from nearkin.errors import InputError
from nearkin.plugin.registry import Registry
from nearkin.ranking.request import Basis, Recommendations, Request

if TYPE_CHECKING:
    from nearkin.data.catalog import Catalog


def recommend(
    users: Annotated[list[str] | None, typer.Argument(metavar="USER...", help="User ids.")] = None,
    everyone: Annotated[bool, typer.Option("--all", help="Every user of the model.")] = False,
    k: Annotated[int, typer.Option("-k", min=1, help="Items in each list.")] = 10,
    file: Annotated[
        Path | None, typer.Option("--output", metavar="FILE", help="A .csv or .parquet file.")
    ] = None,
    store: flags.StoreDir = flags.DEFAULT_STORE,
    model: flags.ModelName = "default",
    config: Config = None,
) -> None:
    """Show the best items for some users, or write everyone's to a file."""
    from dataclasses import replace

    from nearkin.export.lists import write_recommendations
    from nearkin.store.store import Store

    if everyone == bool(users):
        raise InputError("Name one or more users, or give --all, but not both.")
    recommender = Store(store).model(model).load(Registry()).recommender
    users, request = users or list(recommender.servable.graph.users), Request(k=k)
    if file is not None:
        with output.shown_progress() as progress:
            write_recommendations(file, recommender, users, request, progress)
        return
    for user in users:
        answer = recommender.recommend([replace(request, user=user)])[0]
        _print(user, answer, recommender.servable.catalog)


def _print(user: str, answer: Recommendations, catalog: "Catalog") -> None:
    unknown = " (unknown, so these are popular items)" if answer.source is Basis.POPULAR else ""
    print(output.printable(f"User {user}{unknown}"))
    rows = [
        [rank, item, f"{score:.4g}", catalog.title(item) or ""]
        for rank, (item, score, _) in enumerate(answer, 1)
    ]
    output.print_table([], rows, indent="  ")
