"""The built-in `Source` plugins, which read files, databases and objects in memory.

Each only opens its input as a table. `tables/` then finds what the columns mean, and parses them.
"""

from nearkin import Source, hookimpl
from nearkin_plugins.sources.databases import Databases
from nearkin_plugins.sources.files.source import Files
from nearkin_plugins.sources.frames import Frames
from nearkin_plugins.sources.graphs import DglGraphs, Matrices, NetworkxGraphs


@hookimpl
def graph_sources() -> list[type[Source]]:
    return [Files, Databases, Frames, Matrices, NetworkxGraphs, DglGraphs]
