"""Readers of files, databases and objects in memory."""

from nearkin import Source, hookimpl
from nearkin_plugins.sources.files import Files


@hookimpl
def graph_sources() -> list[type[Source]]:
    return [Files]
