"""The pluggy hooks. They only register: each returns what its plugin offers, and does no work."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from nearkin.plugin.roles import Embedder, Index, SignalMaker, Transform
    from nearkin.plugin.source import Source

hookimpl = pluggy.HookimplMarker("nearkin")
_hookspec = pluggy.HookspecMarker("nearkin")


@_hookspec
def graph_sources() -> Iterable[type[Source]]:
    """Readers. Entry-point group `nearkin`."""
    return ()


@_hookspec
def graph_transforms() -> Iterable[type[Transform]]:
    """Steps between reading and training. Entry-point group `nearkin`."""
    return ()


@_hookspec
def embedders() -> Iterable[type[Embedder]]:
    """Methods. Entry-point group `nearkin`."""
    return ()


@_hookspec
def signals() -> Iterable[type[SignalMaker]]:
    """What the default's ranker may learn from. Entry-point group `nearkin`."""
    return ()


@_hookspec
def indexes() -> Iterable[type[Index]]:
    """Vector indexes. Entry-point group `nearkin.indexes`, so that a server loads no embedder."""
    return ()


@_hookspec
def commands() -> Iterable[Callable[..., None]]:
    """Typer commands, named after their functions. Entry-point group `nearkin.commands`."""
    return ()
