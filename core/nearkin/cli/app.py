"""The `nearkin` program: its commands, and the one place where errors become exit statuses."""

import functools
import io
import logging
import sys
from collections.abc import Callable
from contextlib import nullcontext
from importlib.metadata import version
from typing import Annotated, Any

import typer

from nearkin.cli.backup import backup, restore
from nearkin.cli.embed import embed
from nearkin.cli.evaluate import evaluate
from nearkin.cli.events import adopt_log, delete_user, merge_users, record, upsert, upsert_user
from nearkin.cli.experiment import experiment
from nearkin.cli.inspect import inspect
from nearkin.cli.json_mode import json_only
from nearkin.cli.methods import methods
from nearkin.cli.new_plugin import new_plugin
from nearkin.cli.offline import audience, similar, similar_users, vectors
from nearkin.cli.overwriting import refuse_overwriting
from nearkin.cli.placements import placements
from nearkin.cli.plot import plot
from nearkin.cli.recommend import recommend
from nearkin.cli.train import train
from nearkin.cli.versions import promote, prune, remove_model, rollback, versions
from nearkin.errors import InputError, NearkinError, refusing_exit
from nearkin.machine import collect_rarely
from nearkin.plugin.registry import Registry
from nearkin.scratch import clear_abandoned

COMMANDS = (
    inspect,
    train,
    recommend,
    similar,
    audience,
    similar_users,
    vectors,
    evaluate,
    record,
    upsert,
    upsert_user,
    delete_user,
    merge_users,
    adopt_log,
    embed,
    plot,
    methods,
    new_plugin,
    versions,
    promote,
    rollback,
    prune,
    remove_model,
    backup,
    restore,
)
_STRICT_ERROR_HANDLERS = ("strict", "surrogateescape")  # of an encoding: these can raise
_OWN_NAMES = {"experiment", "placements", *(command.__name__ for command in COMMANDS)}


def _print_version(asked: bool) -> None:
    if asked:
        print(f"nearkin {version('nearkin')}")
        raise typer.Exit


# Typer takes the program's own flags from the signature of a callback.
def _own_flags(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the release.")
    ] = False,
) -> None:
    pass


def _guarded(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command, to refuse overwriting its inputs and to catch a plugin's `sys.exit`."""

    @functools.wraps(command)
    def guarded(**given: Any) -> None:
        refuse_overwriting(command.__name__, given)
        with refusing_exit():
            command(**given)

    return guarded


def _asks_for_json(arguments: list[str]) -> bool:
    """Whether a built-in command was given `--json`. Plugins' commands print their own JSON."""
    flags = set(arguments[: arguments.index("--")] if "--" in arguments else arguments)
    if "--json" not in flags or flags & {"-h", "--help"}:
        return False
    return arguments[0].replace("-", "_") in _OWN_NAMES


def build_app(registry: Registry) -> typer.Typer:
    app = typer.Typer(
        name="nearkin",
        help="Recommendations from a log of who bought, played or read what.",
        callback=_own_flags,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for command in COMMANDS:
        app.command()(_guarded(command))
    app.add_typer(experiment, name="experiment")
    app.add_typer(placements, name="placements")
    for name, offered in registry.commands.offers.items():
        if name in _OWN_NAMES:
            package = registry.commands.packages[name]
            print(f"Warning: {package} may not replace the command {name}.", file=sys.stderr)
        else:
            app.command()(offered)
    for problem in registry.commands.problems:
        print(f"Warning: {problem}", file=sys.stderr)
    return app


def main(arguments: list[str] | None = None) -> None:
    collect_rarely()
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors in _STRICT_ERROR_HANDLERS:
        sys.stdout.reconfigure(errors="backslashreplace")  # for a title that the terminal lacks
    logging.lastResort.setFormatter(logging.Formatter("Warning: %(message)s"))  # type: ignore[union-attr]
    clear_abandoned()
    as_json = _asks_for_json(sys.argv[1:] if arguments is None else arguments)
    try:
        with json_only() if as_json else nullcontext():
            build_app(Registry())(arguments, prog_name="nearkin")
    except (NearkinError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
