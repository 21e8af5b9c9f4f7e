"""The command `nearkin recommend`: prints a few users' lists, or exports those of all users."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from nearkin.cli import flags, output
from nearkin.cli.attributes import parse_boost, parse_filter
from nearkin.cli.config import Config
from nearkin.errors import InputError
from nearkin.plugin.registry import Registry
from nearkin.query.shelf import Shelf

if TYPE_CHECKING:
    from nearkin.export.database import ListTable
    from nearkin.pipeline.recommender import Recommender
    from nearkin.query.request import Cap, Recommendations, Request
    from nearkin.ranks import Ranks


History = Annotated[
    list[str] | None, flags.repeatable("--history", "ITEM", "An item of a session.")
]
Only = Annotated[list[str] | None, flags.repeatable("--only", "ITEM", "An item to choose from.")]
Context = Annotated[
    list[str] | None, flags.repeatable("--context", "NAME=VALUE", "Such as device=phone.")
]
Boosts = Annotated[
    list[str] | None,
    flags.repeatable("--boost", "CONDITION:FACTOR", "Such as brand=A:2, or price=100..:0.5."),
]


def recommend(
    users: Annotated[list[str] | None, typer.Argument(metavar="USER...", help="User ids.")] = None,
    everyone: Annotated[bool, typer.Option("--all", help="Every user of the model.")] = False,
    k: Annotated[
        int | None,
        typer.Option("-k", min=1, help="Items in each list. By default the placement's, or 10."),
    ] = None,
    placement: Annotated[
        str, typer.Option(metavar="NAME", help="A placement, for its settings and its rules.")
    ] = "",
    at: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Preview the placement's rules at this day or time."),
    ] = None,
    shelf: Annotated[Shelf | None, typer.Option(help='A list other than "for you".')] = None,
    context: Context = None,
    segment: Annotated[
        str, typer.Option(metavar="VALUE", help="The value of the first column of context.")
    ] = "",
    history: History = None,
    exclude: flags.Exclude = None,
    only: Only = None,
    filters: flags.Filters = None,
    any_filters: flags.AnyFilters = None,
    seen: Annotated[
        bool | None,
        typer.Option(
            "--include-seen/--no-include-seen",
            help="Offer items that the user already has. By default, as trained.",
        ),
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Show the items that did most for each.")
    ] = False,
    diversity: Annotated[float, typer.Option(help="From 0 to 1: trades score for variety.")] = 0.0,
    cap: Annotated[
        str | None, typer.Option(metavar="NAME=N", help="At most N items share a value of NAME.")
    ] = None,
    query: Annotated[str, typer.Option(metavar="TEXT", help="Search for these words.")] = "",
    prefix: Annotated[
        bool, typer.Option("--prefix", help="The query's last word may be the start of one.")
    ] = False,
    offset: Annotated[int, typer.Option(min=0, help="Items to pass over, for a later page.")] = 0,
    boosts: Boosts = None,
    max_per_item: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="No item goes to more than N of the users."),
    ] = None,
    file: Annotated[
        str | None,
        typer.Option(
            "--output",
            metavar="FILE",
            help="A .csv or .parquet file, here or in s3://; or a database's URL.",
        ),
    ] = None,
    table: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The database's table, whose rows are replaced."),
    ] = None,
    store: flags.StoreDir = flags.DEFAULT_STORE,
    model: flags.ModelName = "default",
    events: flags.EventsUrl = None,
    threads: flags.Threads = None,
    config: Config = None,
) -> None:
    """Show the best items for some users, or write everyone's to a file or a database."""

    from nearkin.distributed.cluster import joined
    from nearkin.distributed.live import load_live
    from nearkin.export.database import ListTable
    from nearkin.query.request import Request
    from nearkin.store.store import Store

    _check_whose_lists(
        everyone=everyone,
        names_someone=bool(users or history),
        works_without_user=bool(placement or query or shelf or segment or context),
    )
    _check_output_flags(file, table, explain, max_per_item)

    with joined() as ranks:  # the processes under torchrun, or else only this one
        if ranks.size > 1 and file is None:
            raise InputError("Several ranks write their lists to one place. Give it as --output.")
        live, version = load_live(Store(store).model(model), Registry(), events, ranks)
        recommender = live.recommender
        users = recommender.state.user_ids() if everyone else users or [""]  # "" is no user
        request = Request(
            history=history or (),
            exclude=exclude or (),
            only=only or None,
            filter=parse_filter(filters or [], any_filters or [], recommender.trained.catalog),
            include_seen=seen,
            explain=explain,
            diversity=diversity,
            query=query,
            prefix=prefix,
            cap=None if cap is None else _parse_cap(cap),
            offset=offset,
            shelf=shelf,
            context=flags.key_values(context),
            segment=segment,
            boosts=[parse_boost(text, recommender.trained.catalog) for text in boosts or ()],
        )
        request = live.placements.applied(request, placement, k=k, at=_parse_time(at, placement))
        if file is not None:
            target = ListTable(file, table, version) if table else file
            _export(target, recommender, users, request, threads, ranks, max_per_item)
            return
    _print_lists(users, recommender, request)


def _check_whose_lists(*, everyone: bool, names_someone: bool, works_without_user: bool) -> None:
    """Require either --all, or users or a history, or a flag that makes a list for no user."""

    is_anonymous = works_without_user and not everyone
    if everyone == (names_someone or is_anonymous):
        raise InputError("Name one or more users or a --history, or give --all, but not both.")


def _check_output_flags(
    file: str | None, table: str | None, explain: bool, max_per_item: int | None
) -> None:
    from nearkin.export.database import is_database

    if explain and file is not None:
        raise InputError("A file has no column for --explain. Leave one of the two out.")
    if max_per_item is not None and file is None:
        raise InputError("--max-per-item writes the lists of many users. Give it an --output.")
    if bool(table) != is_database(file or ""):
        raise InputError("A database takes both: its URL as --output, and a --table.")


def _export(
    target: "str | ListTable",
    recommender: "Recommender",
    users: Sequence[str],
    request: "Request",
    threads: int | None,
    ranks: "Ranks",
    max_per_item: int | None,
) -> None:
    from nearkin.export.lists import write_recommendations
    from nearkin.plugin.run import quiet

    threads = threads or ranks.cores
    with output.shown_progress() as shown:
        progress = quiet if ranks.rank else shown
        write_recommendations(
            target, recommender, users, request, progress, threads, ranks, max_per_item=max_per_item
        )


def _parse_time(text: str | None, placement: str) -> float | None:
    from nearkin.placements import values

    if text is None:
        return None
    if not placement:
        raise InputError("--at previews a placement's rules. Name one with --placement.")
    try:
        return values.start(text)
    except InputError as error:
        raise InputError(f"--at: {error}") from None


def _parse_cap(text: str) -> "Cap":
    from nearkin.query.request import Cap

    attribute, _, most = text.rpartition("=")
    if not most.isdecimal() or not attribute:
        raise InputError(f"--cap takes an attribute and a count, as in brand=2; got {text!r}.")
    return Cap(attribute, int(most))


def _print_lists(users: Sequence[str], recommender: "Recommender", request: "Request") -> None:
    for user in users:
        answer = recommender.recommend([replace(request, user=user)])[0]
        _print(user, answer, recommender, request)


def _print(
    user: str, answer: "Recommendations", recommender: "Recommender", request: "Request"
) -> None:
    heading = f"User {user}" if user else "An anonymous user"
    print(output.printable(heading + _fallback_note(user, answer, recommender, request)))
    if answer.corrected_query:
        output.note(f"Searched for: {answer.corrected_query}")
    title = recommender.items.title
    rows = []
    for place, (item, score, because) in enumerate(answer):
        remarks = [f"[{rule}]" for rule in answer.rules[place]] if answer.rules else []
        if because:
            remarks.append("because of " + "; ".join(title(cause) or cause for cause in because))
        rank = request.offset + place + 1
        rows.append([rank, item, f"{score:.4g}", title(item), " ".join(remarks)])
    output.print_table([], rows, indent="  ")


def _fallback_note(
    user: str, answer: "Recommendations", recommender: "Recommender", request: "Request"
) -> str:
    """Why the list is not personal, or "" if it is."""
    from nearkin.query.request import Basis

    if answer.source is not Basis.POPULAR or request.shelf or request.query:
        return ""
    if recommender.state.user_state(user).profile is not None:
        return " (no events, so these are popular among users with such attributes)"
    return " (unknown, so these are popular items)"
