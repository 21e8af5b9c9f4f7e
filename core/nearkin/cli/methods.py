"""The command `nearkin methods`, which lists the available plugins and their options."""

from dataclasses import asdict
from typing import Annotated

import typer

from nearkin.cli import flags, output
from nearkin.errors import InputError, suggest
from nearkin.plugin.listing import OptionInfo, describe
from nearkin.plugin.registry import Registry


def methods(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Only this one.")] = None,
    plugins: flags.Plugins = None,
    as_json: flags.Json = False,
) -> None:
    """List the methods, signals, transforms and indexes, with their options."""
    registry = Registry(plugins or ())
    kinds = registry.embedders, registry.signals, registry.transforms, registry.indexes
    known = [plugin for offered in kinds for plugin in describe(offered)]
    output.warn(dict.fromkeys(problem for offered in kinds for problem in offered.problems))
    shown = [plugin for plugin in known if name in (None, plugin.name)]
    if name and not shown:
        raise InputError(f"There is no plugin {name}. {suggest(name, (p.name for p in known))}")
    if as_json:
        output.print_json([asdict(plugin) for plugin in shown])
        return
    for plugin in shown:
        print(f"{plugin.name} ({plugin.kind}, from {plugin.package})\n  {plugin.summary}")
        output.print_table([], map(_row, plugin.options), indent="    ")
        print()


def _row(option: OptionInfo) -> list[str]:
    default = option.default
    if isinstance(default, tuple):
        default = ",".join(map(str, default))
    named = option.name if default is None else f"{option.name}={default}"
    return [named, f"{option.help} Takes {option.takes}."]
