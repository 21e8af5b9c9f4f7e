"""Reads what lies in a bucket as its copy on this machine would be read."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from nearkin.data.catalog import Catalog
from nearkin.data.read_options import ReadOptions
from nearkin.locations import fetched
from nearkin.plugin.source import Reading, Source


class FromBucket(Source):
    name = "bucket"

    def __init__(self, source_for: Callable[[Path], Source]) -> None:
        self._source_for = source_for

    def accepts(self, location: object) -> bool:
        return isinstance(location, str) and location.lower().startswith("s3://")

    def read(self, location: object, options: ReadOptions) -> Reading:
        with fetched(url := str(location)) as copy:
            reading = self._source_for(copy).read(copy, options)
        warnings = [warning.replace(str(copy), url) for warning in reading.warnings]
        return replace(reading, origin=url, warnings=warnings)

    def read_items(self, location: object, options: ReadOptions) -> Catalog:
        with fetched(str(location)) as copy:
            return self._source_for(copy).read_items(copy, options)
