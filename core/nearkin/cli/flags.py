"""Flags that several commands share."""

import functools
import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from nearkin.data.read_options import ReadOptions
from nearkin.errors import InputError
from nearkin.options import Option, options_of
from nearkin.store import DEFAULT_FOLDER

DEFAULT_STORE = Path(DEFAULT_FOLDER)

Data = Annotated[str, typer.Argument(metavar="DATA", help="A file, folder, glob or SQL URL.")]
StoreDir = Annotated[
    Path,
    typer.Option("--store", envvar="NEARKIN_STORE", metavar="DIR", help="The folder of models."),
]
EventsUrl = Annotated[
    str | None,
    typer.Option(
        "--events",
        envvar="NEARKIN_EVENTS",
        metavar="URL",
        help="An event log in PostgreSQL, in place of the one in the store.",
    ),
]
ModelName = Annotated[str, typer.Option("--model", metavar="NAME", help="The model's name.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="An option of the method. Repeatable."),
]
Transforms = Annotated[
    list[str] | None,
    typer.Option(
        "--transform",
        metavar="NAME[:KEY=VALUE,...]",
        help="A step before training; `nearkin methods` lists them. Repeatable.",
    ),
]
Plugins = Annotated[
    list[Path] | None,
    typer.Option("--plugin", metavar="FILE.py", help="Plugins that are not installed. Repeatable."),
]
IncludeSeen = Annotated[
    bool,
    typer.Option(
        "--include-seen/--no-include-seen", help="Offer users items that they already have, too."
    ),
]
Tune = Annotated[
    int, typer.Option(min=0, metavar="N", help="Try so many settings of a method's options.")
]
Directed = Annotated[bool, typer.Option("--directed", help="Edges run from source to target only.")]
Labels = Annotated[
    str | None, typer.Option("--labels", metavar="FILE", help="A table of node and label.")
]
Seed = Annotated[int, typer.Option("--seed", min=0, help="Seeds every random choice.")]
Threads = Annotated[int | None, typer.Option("--threads", min=1, help="By default, one a core.")]
Device = Annotated[str, typer.Option("--device", help="cpu or cuda, for methods that use torch.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def key_values(pairs: Iterable[str] | None) -> dict[str, str]:
    values = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"{pair!r} has no value. Write it as KEY=VALUE, as in dim=64.")
        values[key.strip()] = value.strip()
    return values


def plugin_choice(text: str) -> tuple[str, dict[str, str]]:
    """The name and the options in `NAME:KEY=VALUE,KEY=VALUE`."""
    name, _, options = text.partition(":")
    return name, key_values(options.split(",") if options else ())


def with_reading_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Turn a command's parameter `reading: ReadOptions` into a flag for each of its options."""
    declared, signature = options_of(ReadOptions), inspect.signature(command)

    @functools.wraps(command)
    def with_flags(**given: Any) -> None:
        flags = {name: given.pop(f"reading_{name}") for name in declared}
        chosen = {name: value for name, value in flags.items() if value not in (None, [])}
        command(**given, reading=ReadOptions(**chosen))

    own = [parameter for name, parameter in signature.parameters.items() if name != "reading"]
    parameters = [*own, *map(_flag, declared.values())]
    with_flags.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {p.name: p.annotation for p in parameters}
    return with_flags


def _flag(option: Option) -> inspect.Parameter:
    name = option.name.replace("_", "-")
    kind: Any = str
    metavar = "|".join(option.choices) or ("TEXT" if option.type is str else "NUMBER")
    if option.type is bool:
        kind, name = bool, f"{name}/--no-{name}"
    elif option.type == dict[str, float]:
        kind, metavar = list[str], "NAME=NUMBER"
    flag = typer.Option(f"--{name}", help=option.help, metavar=None if kind is bool else metavar)
    return inspect.Parameter(
        f"reading_{option.name}",
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[kind | None, flag],
    )
