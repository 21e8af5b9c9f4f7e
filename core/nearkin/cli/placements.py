"""The commands `nearkin placements apply`, `show` and `report`.

A placement is a named place on a page, such as a home page's first row, with stored settings and
business rules. A request names one instead of sending all those settings.
"""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nearkin.cli import flags, output
from nearkin.cli.config import Config
from nearkin.errors import InputError
from nearkin.plugin.registry import Registry

if TYPE_CHECKING:
    from nearkin.placements.report import DayFigures, PlacementFigures, PlacementReport

placements = typer.Typer(
    help="Set what each place on a page shows, and see what it earns.", no_args_is_help=True
)


@placements.command()
def apply(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The placements, as TOML.")],
    check: Annotated[
        bool, typer.Option("--check", help="Only look for mistakes, and store nothing.")
    ] = False,
    revision: Annotated[
        str,
        typer.Option(
            "--expected-revision",
            metavar="REVISION",
            help="Only if the stored placements are still those of this revision.",
        ),
    ] = "",
    store: flags.StoreDir = flags.DEFAULT_STORE,
    model: flags.ModelName = "default",
    events: flags.EventsUrl = None,
    config: Config = None,
) -> None:
    """Replace all of the model's placements. Its servers take them up by themselves."""
    from nearkin.placements.changes import changes
    from nearkin.placements.checks import require_sound
    from nearkin.store.placements import set_placements
    from nearkin.store.store import Store
    from nearkin.store.with_log import load_current

    text = _text_of(file)
    stored = Store(store).model(model)
    recommender = load_current(stored, Registry(), events).recommender
    if check:
        output.warn(map(str, require_sound(text, recommender)))
        print(f"{output.printable(str(file))} has no mistakes. Nothing was stored.")
        return
    applied = set_placements(stored, text, recommender, expected_revision=revision)
    output.warn(map(str, applied.warnings))
    print(f"The model {model} has the placements of revision {applied.placements.revision}.")
    for change in changes(applied.replaced, applied.placements) or ["Nothing has changed."]:
        print(f"  {change}")


@placements.command()
def show(
    as_json: flags.Json = False,
    store: flags.StoreDir = flags.DEFAULT_STORE,
    model: flags.ModelName = "default",
    events: flags.EventsUrl = None,
    config: Config = None,
) -> None:
    """Print the placements as a file that `apply` takes, and warn of what has no effect now."""
    from nearkin.placements.checks import examine
    from nearkin.store.store import Store
    from nearkin.store.with_log import load_current

    live = load_current(Store(store).model(model), Registry(), events)
    stored = live.placements
    warnings = examine(stored.text, live.recommender).in_words()
    if as_json:
        fields = {"toml": stored.text, "revision": stored.revision, "names": list(stored.by_name)}
        output.print_json({**fields, "warnings": warnings})
        return
    print(stored.text, end="")
    remark = "" if stored.text else " The model has no placements."
    output.note(f"Revision {stored.revision}.{remark}")
    output.warn(warnings)


@placements.command()
def report(
    days: Annotated[
        int, typer.Option(metavar="N", help="Only today and the days before it, N in all.")
    ] = 0,
    by_day: Annotated[bool, typer.Option("--by-day", help="A line for each day, too.")] = False,
    goal: Annotated[
        str,
        typer.Option(
            metavar="TYPE", help="The type of event that is a goal. By default, the model's."
        ),
    ] = "",
    as_json: flags.Json = False,
    store: flags.StoreDir = flags.DEFAULT_STORE,
    model: flags.ModelName = "default",
    events: flags.EventsUrl = None,
    config: Config = None,
) -> None:
    """Each placement's lists, clicks, goals and value."""
    from nearkin.placements.report import placement_report
    from nearkin.store.placements import read_placements
    from nearkin.store.store import Store
    from nearkin.store.with_log import open_log

    stored = Store(store).model(model)
    weighting = stored.load(Registry()).trained.weighting
    names = read_placements(stored).by_name
    with open_log(stored, events) as log:
        result = placement_report(log, weighting, names, days=days, goal=goal)
    if as_json:
        output.print_json(asdict(result))
    else:
        _print(result, by_day)


def _text_of(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise InputError(f"There is no file {file}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text. Save it as that.") from None


def _print(result: "PlacementReport", by_day: bool) -> None:
    print(output.printable(f"Lists shown since {result.since}. Goal: {result.goal}.\n"))
    rows = []
    for placement in result.placements:
        rows.append(_row(placement.name, placement))
        if by_day:
            rows += [_row(f"  {day.day}", day) for day in placement.days]
    output.print_table(["placement", "lists", "clicks", "goals", "value", "value a list"], rows)
    output.warn(result.warnings)
    for placement in result.placements:
        if placement.dropped:
            lacking = f"{placement.dropped:,} lists of {placement.name} could not be logged"
            output.warn([f"{lacking}, so they and their events are missing here."])


def _row(title: str, figures: "PlacementFigures | DayFigures") -> list[str]:
    counts = [f"{count:,}" for count in (figures.lists, figures.clicks, figures.goals)]
    value_per_list = f"{figures.value / figures.lists:,.4f}" if figures.lists else ""
    return [title, *counts, f"{figures.value:,.2f}", value_per_list]
