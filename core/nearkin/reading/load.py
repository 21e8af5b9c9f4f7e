"""Chooses the source that reads a location."""

from nearkin.data.catalog import Catalog
from nearkin.data.interactions import Interactions
from nearkin.data.read_options import ReadOptions
from nearkin.errors import InputError
from nearkin.plugin.registry import Registry
from nearkin.plugin.source import Reading, Source


def load(data: object, options: ReadOptions, registry: Registry) -> Reading:
    """Read a log. A `Path` is taken literally; a `str` may also be a glob, a URL or `-`."""
    if isinstance(data, Interactions):
        return Reading(data, "interactions in memory")
    return _source_for(data, registry).read(data, options)


def load_items(location: object, options: ReadOptions, registry: Registry) -> Catalog:
    """Read titles and attributes. `options` are those that the log was read with."""
    if isinstance(location, Catalog):
        return location
    return _source_for(location, registry).read_items(location, options)


def _source_for(location: object, registry: Registry) -> Source:
    for kind in registry.sources:
        if (source := kind()).accepts(location):
            return source
    raise InputError(f"No source reads a {type(location).__name__}. Give a file.")
