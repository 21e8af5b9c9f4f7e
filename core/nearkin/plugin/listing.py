"""Describes the installed plugins as plain data, for `nearkin methods` and the server."""

import inspect
from dataclasses import dataclass
from typing import Any

from nearkin.options import Option, options_of
from nearkin.plugin.registry import Offers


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


def describe(offered: Offers[Any]) -> list[PluginInfo]:
    """The plugins of one kind."""
    return [
        PluginInfo(
            plugin.name,
            offered.kind,
            offered.packages[plugin.name],
            _summary(plugin),
            tuple(map(_described, options_of(plugin).values())),
        )
        for plugin in offered
    ]


def _summary(plugin: type) -> str:
    """The first paragraph of the docstring, on one line."""
    first_paragraph = (inspect.getdoc(plugin) or "").split("\n\n")[0]
    return " ".join(first_paragraph.split())


def _described(option: Option) -> OptionInfo:
    tried = (" to " if option.is_numeric else ", ").join(map(str, option.search))
    help = f"{option.help} --tune tries {tried}." if tried else option.help
    return OptionInfo(option.name, option.default, option.takes, help)
