"""Flags that several commands share."""

import functools
import inspect
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, get_origin

import typer

from nearkin.data.read_options import ReadOptions
from nearkin.errors import InputError
from nearkin.options import Configurable, Option, options_of
from nearkin.settings import RecipeSettings
from nearkin.store import DEFAULT_FOLDER

DEFAULT_STORE = DEFAULT_FOLDER
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_METAVARS: dict[object, str] = {str: "TEXT", tuple[str, ...]: "TEXT", int: "N", float: "NUMBER"}


def _flag(option: Option) -> Any:
    """The Typer flag for an option of a `Configurable`."""
    name = option.name.replace("_", "-")
    if option.type is bool:
        return typer.Option(f"--{name}/--no-{name}", help=option.help)
    minimum = int(option.minimum) if option.type is int and option.minimum is not None else None
    return typer.Option(f"--{name}", help=option.help, metavar=_metavar(option), min=minimum)


def _metavar(option: Option) -> str:
    """What stands for the flag's value in the help."""
    choices = "|".join(option.choices)
    if option.type == dict[str, str]:
        return f"NAME={choices}"
    return choices or _METAVARS.get(option.type, "NAME=NUMBER")


def repeatable(name: str, metavar: str, help: str) -> object:
    return typer.Option(name, metavar=metavar, help=f"{help} Repeatable.")


Data = Annotated[str, typer.Argument(metavar="DATA", help="A file, folder, glob or SQL URL.")]
StoreDir = Annotated[
    str,
    typer.Option(
        "--store",
        envvar="NEARKIN_STORE",
        metavar="DIR",
        help="The folder of models, or s3://BUCKET/PREFIX.",
    ),
]
EventsUrl = Annotated[
    str | None,
    typer.Option(
        "--events",
        envvar="NEARKIN_EVENTS",
        metavar="URL",
        help="The event log, as postgresql://... or sqlite:///FILE. By default it is in the store.",
    ),
]
ModelName = Annotated[str, typer.Option("--model", metavar="NAME", help="The model's name.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="An option of the method. Repeatable."),
]
Items = Annotated[
    str | None, typer.Option("--items", metavar="FILE", help="A table of titles and attributes.")
]
Users = Annotated[
    str | None, typer.Option("--users", metavar="FILE", help="A table of users' attributes.")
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
Filters = Annotated[
    list[str] | None,
    repeatable("--filter", "CONDITION", "Such as brand=A, brand=A|B, brand!=A or price=5..20."),
]
AnyFilters = Annotated[
    list[str] | None,
    repeatable("--filter-any", "CONDITION", "Like --filter, but one of these is enough."),
]
Exclude = Annotated[list[str] | None, repeatable("--exclude", "ITEM", "An item to leave out.")]
Directed = Annotated[bool, typer.Option("--directed", help="Edges run from source to target only.")]
Labels = Annotated[
    str | None, typer.Option("--labels", metavar="FILE", help="A table of node and label.")
]
Seed = Annotated[int, _flag(options_of(RecipeSettings)["seed"])]
Threads = Annotated[int | None, _flag(options_of(RecipeSettings)["threads"])]
Device = Annotated[str, _flag(options_of(RecipeSettings)["device"])]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def key_values(pairs: Iterable[str] | None) -> dict[str, str]:
    values = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"{pair!r} has no value. Write it as KEY=VALUE, as in dim=64.")
        values[key.strip()] = value.strip()
    return values


def seconds(flag: str, duration: str) -> float:
    """The seconds in a duration such as `30m`. `flag` is named in the error."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([smhd])", duration)
    if match is None or not float(match[1]):
        raise InputError(f"{flag} takes a time such as 30m, 6h or 1d; got {duration!r}.")
    return float(match[1]) * _SECONDS[match[2]]


def plugin_choice(text: str) -> tuple[str, dict[str, str]]:
    """The name and the options in `NAME:KEY=VALUE,KEY=VALUE`."""
    name, _, options = text.partition(":")
    return name, key_values(options.split(",") if options else ())


def with_option_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Turn each parameter such as `reading: ReadOptions` into a flag for each of its options.

    Typer sees a signature with all those flags, and the command gets them back as one object.
    """
    signature = inspect.signature(command)
    parameters = []
    groups: dict[str, type[Configurable]] = {}
    for name, parameter in signature.parameters.items():
        kind = parameter.annotation
        if isinstance(kind, type) and issubclass(kind, Configurable):
            groups[name] = kind
        else:
            parameters.append(parameter)
    for kind in groups.values():
        parameters += [_parameter(kind, option) for option in options_of(kind).values()]

    @functools.wraps(command)
    def with_flags(**given: Any) -> None:
        for group, kind in groups.items():
            values = {name: given.pop(_parameter_name(kind, name)) for name in options_of(kind)}
            typed = {name: value for name, value in values.items() if value not in (None, [])}
            given[group] = kind(**typed)
        command(**given)

    with_flags.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_flags


def _parameter_name(owner: type, name: str) -> str:
    """An option's parameter name. Reading options are prefixed, to avoid clashes.

    Otherwise a job file's `user` column would become the default of another command's `user`.
    """
    return f"reading_{name}" if owner is ReadOptions else name


def _parameter(owner: type, option: Option) -> inspect.Parameter:
    is_repeatable = get_origin(option.type) is dict or option.type == tuple[str, ...]
    kind: Any = list[str] if is_repeatable else {bool: bool, int: int}.get(option.type, str)
    return inspect.Parameter(
        _parameter_name(owner, option.name),
        inspect.Parameter.KEYWORD_ONLY,
        default=option.default,
        annotation=Annotated[kind | None, _flag(option)],
    )
