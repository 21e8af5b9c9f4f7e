"""Describes the installed plugins, as plain data."""

import inspect
from dataclasses import dataclass
from typing import Any

from nearkin.options import options_of
from nearkin.plugin.registry import Shelf


@dataclass(frozen=True)
class OptionInfo:
    name: str
    default: Any  # None where the plugin picks a value
    takes: str
    help: str


@dataclass(frozen=True)
class PluginInfo:
    name: str
    kind: str
    package: str
    summary: str
    options: tuple[OptionInfo, ...]


def describe(shelf: Shelf[Any]) -> list[PluginInfo]:
    """The methods, transforms or indexes of a shelf."""
    return [
        PluginInfo(
            plugin.name,
            shelf.kind,
            shelf.packages[plugin.name],
            " ".join((inspect.getdoc(plugin) or "").split("\n\n")[0].split()),
            tuple(
                OptionInfo(o.name, o.default, o.takes, o.help) for o in options_of(plugin).values()
            ),
        )
        for plugin in shelf
    ]
