"""Finds and loads the installed plugins. A plugin that fails does not affect the others."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, is_dataclass
from functools import cached_property, lru_cache
from importlib.metadata import Distribution, entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import pluggy

from nearkin.errors import InputError, NearkinError, PluginError, suggest
from nearkin.options import options_of
from nearkin.plugin import hooks
from nearkin.plugin.files import load_file

if TYPE_CHECKING:
    from nearkin.plugin.roles import Embedder, Index, SignalMaker, Transform
    from nearkin.plugin.source import Source

T = TypeVar("T")


@dataclass
class Offers(Generic[T]):
    """What the plugins registered through one hook, by name."""

    kind: str
    offers: dict[str, T] = field(default_factory=dict)
    packages: dict[str, str] = field(default_factory=dict)  # each offer's package, with its version
    clashes: dict[str, str] = field(default_factory=dict)  # why a name is refused
    failures: list[str] = field(default_factory=list)  # plugins that did not load

    def add(self, name: str, offer: T, package: str) -> None:
        if name in self.packages:
            self.offers.pop(name, None)
            self.clashes[name] = (
                f"Both {self.packages[name]} and {package} register the {self.kind} {name}. "
                "Uninstall one of them, or rename its plugin."
            )
        else:
            self.offers[name] = offer
            self.packages[name] = package

    def __iter__(self) -> Iterator[T]:
        return (self.offers[name] for name in sorted(self.offers))

    def __getitem__(self, name: str) -> T:
        if name in self.clashes:
            raise PluginError(self.clashes[name])
        if name not in self.offers:
            unknown = f"There is no {self.kind} {name}. {suggest(name, self.offers)}"
            raise InputError(" ".join([unknown, *self.failures]))
        return self.offers[name]

    @property
    def problems(self) -> list[str]:
        return [*self.failures, *self.clashes.values()]


class Registry:
    """The plugins of this environment, each kind loaded when it is first asked for.

    `files` are Python files with further sources, transforms and methods.
    """

    def __init__(self, files: Iterable[Path] = ()) -> None:
        self._files = dict(map(load_file, files))

    @cached_property
    def sources(self) -> Offers[type[Source]]:
        return self._collect("source", "nearkin", "graph_sources")

    @cached_property
    def transforms(self) -> Offers[type[Transform]]:
        return self._collect("transform", "nearkin", "graph_transforms")

    @cached_property
    def embedders(self) -> Offers[type[Embedder]]:
        return self._collect("method", "nearkin", "embedders")

    @cached_property
    def signals(self) -> Offers[type[SignalMaker]]:
        return self._collect("signal", "nearkin", "signals")

    @cached_property
    def indexes(self) -> Offers[type[Index]]:
        return self._collect("index", "nearkin.indexes", "indexes")

    @cached_property
    def commands(self) -> Offers[Callable[..., None]]:
        return self._collect("command", "nearkin.commands", "commands")

    def _collect(self, kind: str, group: str, hook: str) -> Offers[Any]:
        if group == "nearkin":
            require_full_install()
        offered: Offers[Any] = Offers(kind)
        for name, package, load in self._plugins(group):
            try:
                for offer in _offers(load(), hook):
                    called = offer.name if isinstance(offer, type) else offer.__name__  # type: ignore[attr-defined]
                    if is_dataclass(offer):
                        options_of(offer)  # type: ignore[arg-type]  # refuses a wrong declaration
                    offered.add(called, offer, package)
            except (Exception, SystemExit) as error:
                offered.failures.append(
                    f"The plugin {name} of {package} failed to load: {error!r}."
                )
        return offered

    def _plugins(self, group: str) -> Iterator[tuple[str, str, Callable[[], object]]]:
        for point in entry_points(group=group):
            package = _name_and_version(point.dist) if point.dist else point.module
            yield point.name, package, point.load
        for name, plugin in self._files.items():
            yield name.split()[0], name, lambda plugin=plugin: plugin  # type: ignore[misc]


@lru_cache(maxsize=1)
def _name_and_version(package: Distribution) -> str:
    """Reading them parses the package's whole description, and a package has many plugins."""
    return f"{package.name} {package.version}"


def require_full_install() -> None:
    """Raise in a serving-only install, which has neither DuckDB nor torch."""
    if not any(map(find_spec, ("duckdb", "torch"))):
        raise NearkinError(
            "This nearkin only serves: it lacks the libraries that read data, train and draw. Use "
            "the image nearkin:full, which is the Dockerfile's target `full`."
        )


def _offers(plugin: object, hook: str) -> list[Any]:
    """Call a hook on one plugin alone, so that offers and failures can be attributed to it."""
    manager = pluggy.PluginManager("nearkin")
    manager.add_hookspecs(hooks)
    manager.register(plugin)
    manager.check_pending()
    return [offer for offers in getattr(manager.hook, hook)() for offer in offers]
