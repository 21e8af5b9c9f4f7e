"""Reads what lies in a bucket as its copy on this machine would be read."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from nearkin.data.catalog import Catalog
from nearkin.data.read_options import ReadOptions
from nearkin.locations import fetched, parts_in_bucket
from nearkin.plugin.source import Reading, Source


class FromBucket(Source):
    name = "bucket"

    def __init__(self, source_for: Callable[[Path], Source]) -> None:
        self._source_for = source_for

    def accepts(self, location: object) -> bool:
        return isinstance(location, str) and location.lower().startswith("s3://")

    def read(self, location: object, options: ReadOptions) -> Reading:
        with fetched(url := str(location)) as copy:
            return _from(url, copy, self._source_for(copy).read(copy, options))

    def read_part(self, location: object, options: ReadOptions, part: tuple[int, int]) -> Reading:
        """Of enough objects, only its own are fetched."""
        keys = parts_in_bucket(url := str(location))
        own = set(keys[part[0] :: part[1]]) if len(keys) >= part[1] else None
        with fetched(url, own) as copy:
            source = self._source_for(copy)
            if own is None:
                return _from(url, copy, source.read_part(copy, options, part))
            return replace(_from(url, copy, source.read(copy, options)), pieces=keys)

    def read_items(self, location: object, options: ReadOptions) -> Catalog:
        with fetched(str(location)) as copy:
            return self._source_for(copy).read_items(copy, options)


def _from(url: str, copy: Path, reading: Reading) -> Reading:
    warnings = [warning.replace(str(copy), url) for warning in reading.warnings]
    return replace(reading, origin=url, warnings=warnings)
