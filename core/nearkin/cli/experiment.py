"""`nearkin experiment start`, `report` and `stop`"""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from nearkin.cli import flags, output
from nearkin.cli.config import Config
from nearkin.plugin.registry import Registry

if TYPE_CHECKING:
    from nearkin.experiments.report import Report

Latest = Annotated[
    str, typer.Argument(metavar="[NAME]", help="By default the latest.", show_default=False)
]

experiment = typer.Typer(
    help="Give shares of the traffic to versions, and see which earns more.", no_args_is_help=True
)


@experiment.command()
def start(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A name for the experiment.")],
    arms: Annotated[
        list[str],
        typer.Option(
            "--arm",
            metavar="ARM=PERCENT",
            help="live, popular or a version's number, and its share. The others are compared "
            "with the first. Repeatable.",
        ),
    ],
    goal: Annotated[
        str,
        typer.Option(metavar="TYPE", help="The type of event that decides. By default, all do."),
    ] = "",
    store: flags.StoreDir = flags.DEFAULT_STORE,
    model: flags.ModelName = "default",
    config: Config = None,
) -> None:
    """Start an experiment. The model's servers take it up by themselves."""
    from nearkin.experiments import running
    from nearkin.store.experiment import Arm
    from nearkin.store.store import Store

    planned = list(map(Arm.parse, arms))
    running.start(Store(store).model(model), name, planned, Registry(), goal)
    shares = ", ".join(f"{arm.name} {arm.share:g}%" for arm in planned)
    print(f"The experiment {name} is running on the model {model}: {shares}.")


@experiment.command()
def report(
    name: Latest = "",
    as_json: flags.Json = False,
    store: flags.StoreDir = flags.DEFAULT_STORE,
    model: flags.ModelName = "default",
    events: flags.EventsUrl = None,
    config: Config = None,
) -> None:
    """What each arm's users did, and the lift over the first arm. Look as often as you like."""
    from nearkin.experiments import running
    from nearkin.store.current import open_log
    from nearkin.store.store import Store

    stored = Store(store).model(model)
    with open_log(stored, events) as log:
        found = running.report_of(stored, log, name)
    if as_json:
        output.print_json(asdict(found))
    else:
        _print(found)
    output.warn(found.warnings)


@experiment.command()
def stop(
    name: Latest = "",
    store: flags.StoreDir = flags.DEFAULT_STORE,
    model: flags.ModelName = "default",
    config: Config = None,
) -> None:
    """Give all the traffic to the live version again. The report stays."""
    from nearkin.experiments import running
    from nearkin.store.store import Store

    stopped = running.stop(Store(store).model(model), name)
    print(f"The experiment {stopped.name} is stopped. `nearkin experiment report` has its result.")


def _print(found: "Report") -> None:
    ended = f"stopped {found.stopped}" if found.stopped else "running"
    print(f"Experiment {found.name}: started {found.started}, {ended}.\n")
    sizes = (
        (a.name, f"{a.share:g}%", f"{a.users:,}", f"{a.lists:,}", ", ".join(map(str, a.versions)))
        for a in found.arms
    )
    output.print_table(["arm", "share", "users", "lists", "versions"], sizes)
    print()
    figures = (
        (figure.measure * (arm is found.arms[0]), arm.name, *figure.cells, figure.verdict or "")
        for row in zip(*(arm.figures for arm in found.arms), strict=True)
        for arm, figure in zip(found.arms, row, strict=True)
    )
    output.print_table(["", "arm", "in all", "a user", "lift", "95% interval", ""], figures)
    print(f"\n{output.printable(found.summary)}")
