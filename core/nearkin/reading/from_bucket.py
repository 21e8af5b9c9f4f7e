"""Reads an `s3://` location by downloading it and passing the local copy to another source."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from posixpath import basename, commonpath, dirname

from nearkin.data.catalog import Catalog
from nearkin.data.read_options import ReadOptions
from nearkin.errors import InputError
from nearkin.locations import fetched, parts_in_bucket
from nearkin.plugin.source import Reading, Source


class FromBucket(Source):
    name = "bucket"

    def __init__(self, source_for: Callable[[Path], Source]) -> None:
        self._source_for = source_for

    def accepts(self, location: object) -> bool:
        return isinstance(location, str) and location.lower().startswith("s3://")

    def read(self, location: object, options: ReadOptions) -> Reading:
        url = str(location)
        with _fetched_whole(url) as copy:
            return _with_url_as_origin(url, copy, self._source_for(copy).read(copy, options))

    def read_part(self, location: object, options: ReadOptions, part: tuple[int, int]) -> Reading:
        """Read the shard `part`, given as (index, count).

        With at least one object for each shard, only this shard's objects are downloaded.
        """
        url = str(location)
        keys = parts_in_bucket(url)
        _refuse_versioned(url, keys)
        rank, n_shards = part
        keys_of_shard = set(keys[rank::n_shards]) if len(keys) >= n_shards else None
        with fetched(url, keys_of_shard) as copy:
            source = self._source_for(copy)
            if keys_of_shard is None:
                return _with_url_as_origin(url, copy, source.read_part(copy, options, part))
            return replace(_with_url_as_origin(url, copy, source.read(copy, options)), pieces=keys)

    def read_items(self, location: object, options: ReadOptions) -> Catalog:
        with _fetched_whole(str(location)) as copy:
            return self._source_for(copy).read_items(copy, options)

    def read_items_for(self, location: object, options: ReadOptions, log: Reading) -> Catalog:
        with _fetched_whole(str(location)) as copy:
            return self._source_for(copy).read_items_for(copy, options, log)

    def read_users(self, location: object, options: ReadOptions, log: Reading) -> Catalog:
        with _fetched_whole(str(location)) as copy:
            return self._source_for(copy).read_users(copy, options, log)


@contextmanager
def _fetched_whole(url: str) -> Iterator[Path]:
    """Download everything at the URL, and yield the local path.

    A single object is read without listing the bucket, which the credentials may not allow.
    """
    with fetched(url) as copy:
        if copy.is_dir():
            _refuse_versioned(url, parts_in_bucket(url))
        yield copy


def _refuse_versioned(url: str, keys: list[str]) -> None:
    """Raise an error if the objects belong to a versioned table.

    The bucket itself is checked, since the table's history may lie above the downloaded objects, or
    be left out by a glob pattern.
    """
    from nearkin.bucket import Bucket

    if not keys:
        return
    root = "/".join(url.split("/")[:3])
    bucket = Bucket(root)
    shared = commonpath([dirname(key) for key in keys])
    below = _names_by_folder(bucket.objects(shared))

    def holds(folder_url: str, pattern: str) -> bool:
        folder = folder_url.removeprefix(f"{root}/")
        names = below
        if not PurePosixPath(folder).is_relative_to(shared):
            try:
                names = _names_by_folder(bucket.objects(folder))
            except InputError:  # credentials may be limited to the export's own prefix
                return False
        return any(fnmatchcase(name, pattern) for name in names.get(folder, ()))

    parents = {parent for key in keys for parent in PurePosixPath(key).parents}
    Source.refuse_versioned(("/".join([root, *parent.parts]) for parent in parents), holds)


def _names_by_folder(keys: Iterable[str]) -> dict[str, list[str]]:
    names = defaultdict(list)
    for key in keys:
        names[dirname(key)].append(basename(key))
    return names


def _with_url_as_origin(url: str, copy: Path, reading: Reading) -> Reading:
    """The reading, with the URL in place of the local copy's path in its origin and warnings."""
    warnings = [warning.replace(str(copy), url) for warning in reading.warnings]
    return replace(reading, origin=url, warnings=warnings)
