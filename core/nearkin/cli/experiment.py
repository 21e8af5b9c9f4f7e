"""The commands for A/B tests: `nearkin experiment start`, `report` and `stop`.

An experiment splits a model's users among arms. An arm is the live version, another stored version,
or the list of popular items.
"""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from nearkin.cli import flags, output
from nearkin.cli.config import Config
from nearkin.errors import NearkinError
from nearkin.plugin.registry import Registry

if TYPE_CHECKING:
    from nearkin.experiments.report import Report
    from nearkin.store.store import StoredModel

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
    from nearkin.store.store import Store

    result = _read_report(Store(store).model(model), events, name)
    if as_json:
        output.print_json(asdict(result))
    else:
        _print(result)
    output.warn(result.warnings)


@experiment.command()
def stop(
    name: Latest = "",
    keep: Annotated[
        str,
        typer.Option(
            metavar="ARM",
            help="The arm to go on with: live, or a version's number, which is promoted. Without "
            "it, no prune removes the winner until you choose.",
        ),
    ] = "",
    store: flags.StoreDir = flags.DEFAULT_STORE,
    model: flags.ModelName = "default",
    events: flags.EventsUrl = None,
    config: Config = None,
) -> None:
    """Give all the traffic to one version again. The report stays."""
    from nearkin.experiments import running
    from nearkin.experiments.traffic import who_answers
    from nearkin.store.store import Store

    stored = Store(store).model(model)
    stopped = running.stop(stored, name, keep=keep)
    if stopped.unchosen:
        try:
            final = _read_report(stored, events, stopped.name)
        except NearkinError as error:
            output.warn([f"{running.WINNER_UNKNOWN} {error}"])
        else:
            running.spare_only_winner(stored, final)
    state = stored.state()
    print(f"The experiment {stopped.name} is stopped. `nearkin experiment report` has its result.")
    print(who_answers(state.live, state.experiment))
    for version, reason in state.spared().items():
        if version in stopped.unchosen and version != state.live:
            print(f"Version {version} is spared, as {reason}.")


def print_shares(stored: "StoredModel") -> None:
    """Print how the traffic is split if an experiment runs, as then other versions answer too."""
    from nearkin.experiments.traffic import who_answers

    state = stored.state()
    if state.experiment is not None:
        print(who_answers(state.live, state.experiment))


def _read_report(stored: "StoredModel", events: str | None, name: str) -> "Report":
    from nearkin.experiments import running
    from nearkin.store.with_log import open_log

    weighting = stored.load(Registry()).trained.weighting
    with open_log(stored, events) as log:
        return running.report_of(stored, log, weighting, name)


def _print(result: "Report") -> None:
    ended = f"stopped {result.stopped}" if result.stopped else "running"
    print(f"Experiment {result.name}: started {result.started}, {ended}.")
    if result.goal:
        print(f"Goal: {output.printable(result.goal)}")
    print(f"{result.answering}\n")

    sizes = []
    for arm in result.arms:
        versions = ", ".join(map(str, arm.versions))
        sizes.append([arm.name, f"{arm.share:g}%", f"{arm.users:,}", f"{arm.lists:,}", versions])
    output.print_table(["arm", "share", "users", "lists", "versions"], sizes)
    print()

    rows = []
    figures_by_measure = zip(*(arm.figures for arm in result.arms), strict=True)
    for figures in figures_by_measure:
        for arm, figure in zip(result.arms, figures, strict=True):
            heading = figure.measure if arm is result.arms[0] else ""
            rows.append([heading, arm.name, *figure.cells, result.verdict_of(figure)])
    output.print_table(["", "arm", "in all", "a user", "lift", "95% interval", ""], rows)
    print(f"\n{output.printable(result.summary)}")
