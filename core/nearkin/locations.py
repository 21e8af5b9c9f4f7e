"""Locations that may be local paths or S3 URLs, and local copies for code that needs a path."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING

from nearkin import files
from nearkin.errors import InputError, StoreError, UnavailableError
from nearkin.scratch import scratch_folder

if TYPE_CHECKING:
    from nearkin.bucket import Bucket

_SCHEME = re.compile(r"([A-Za-z][\w+.-]+):/")
_WILDCARD = re.compile(r"[*?[]")


def is_bucket(location: str | PathLike[str]) -> bool:
    """Whether this is an s3:// URL. Other URLs are refused, lest they become a folder `gs:`."""
    scheme = _SCHEME.match(fspath(location))
    if scheme and scheme[1].lower() != "s3":
        raise InputError(
            f"A {scheme[1]}:// URL is not taken here. Give a path, or s3://BUCKET/PATH."
        )
    return scheme is not None


def absolute(location: str | PathLike[str], start: Path | None = None) -> str:
    return fspath(location if is_bucket(location) else Path(start or "", location).absolute())


@contextmanager
def fetched(url: str, only: Collection[str] | None = None) -> Iterator[Path]:
    """Download an S3 URL to a temporary path, which lasts as long as the context.

    One object becomes a file. The objects below a prefix, or that match a pattern, become a folder,
    and `only` may limit them to some keys.
    """
    from nearkin.bucket import Bucket

    root, key = _split(url)
    bucket = Bucket(root)
    with files.using_temporary_files(), scratch_folder() as scratch:
        copy = Path(scratch, Path(key).name or "bucket")
        if key and not key.endswith("/"):
            with suppress(FileNotFoundError):
                bucket.download(key, copy)
        if not (copy.exists() and copy.stat().st_size):  # an empty object can stand for a folder
            parts = Path(scratch, f"{copy.name}-parts")
            _fetch_parts(bucket, key, only, parts)
            if any(map(Path.is_file, parts.rglob("*"))):
                copy = parts
        if not copy.exists():
            raise InputError(f"There is nothing at {url}. Check the path.")
        try:
            yield copy
        except InputError as error:
            name = url if copy.is_file() else f"{root}/{_folder(key)}".rstrip("/")
            raise type(error)(str(error).replace(str(copy), name)) from error


def parts_in_bucket(url: str) -> list[str]:
    """The keys below a prefix, or that match a pattern."""
    from nearkin.bucket import Bucket

    root, key = _split(url)
    listing = Bucket(root).objects(_folder(key))
    return [part for part, listed in sorted(listing.items()) if listed.size and _is_part(part, key)]


@contextmanager
def replacing(location: str | PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path to write to, and then move the file to the user's `location`.

    The file appears there whole or not at all.
    """
    if is_bucket(location):
        from nearkin.bucket import Bucket

        root, key = _split(fspath(location))
        if not key or key.endswith("/"):
            raise InputError(f"{location} names no file. Add a name to it.")
        bucket = Bucket(root)
        bucket.objects(key)  # fail on a missing bucket before the work is done
        with files.using_temporary_files(), scratch_folder() as scratch:
            partial = Path(scratch, "partial")
            yield partial
            bucket.write(key, partial)
        return
    try:
        with files.replacing(Path(location)) as partial:
            yield partial
    except OSError as error:
        kind = StoreError if error.errno in files.NO_ROOM else InputError
        raise kind(
            f"Cannot write {location}: {error.strerror or error}. Choose another place."
        ) from error


def _fetch_parts(bucket: "Bucket", key: str, only: Collection[str] | None, target: Path) -> None:
    """Download the objects that `key` selects into the folder `target`.

    Empty objects are skipped: the S3 console and Hadoop write them to mark folders.
    """
    folder = _folder(key)
    for part, listed in bucket.objects(folder).items():
        path = Path(part).relative_to(folder)
        if _is_hidden(path):
            (target / path.parent).mkdir(parents=True, exist_ok=True)  # such as `_delta_log`
        elif listed.size and _matches(part, key) and (only is None or part in only):
            try:
                bucket.download(part, target / path)
            except FileNotFoundError:
                raise UnavailableError(
                    f"{bucket.url}/{part} was removed while its folder was read. "
                    "Try again once the export is written."
                ) from None


def _is_part(part: str, key: str) -> bool:
    return _matches(part, key) and not _is_hidden(Path(part).relative_to(_folder(key)))


def _split(url: str) -> tuple[str, str]:
    """Split a URL into `s3://BUCKET` and the key."""
    parts = url.split("/", 3)
    return "/".join(parts[:3]), "".join(parts[3:])


def _folder(key: str) -> str:
    """The prefix to list: the key itself, or the folder above a pattern's first wildcard."""
    start = _WILDCARD.split(key)[0]
    return key.rstrip("/") if start == key else start.rpartition("/")[0]


def _is_hidden(path: Path) -> bool:
    return not path.parts or any(name[0] in "._" for name in path.parts)


def _matches(key: str, pattern: str) -> bool:
    """Whether a key matches a glob pattern. As for files, only `**` reaches into subfolders."""
    if not _WILDCARD.search(pattern):
        return True
    is_as_deep = "**" in pattern or key.count("/") == pattern.count("/")
    return is_as_deep and fnmatchcase(key, pattern.replace("**/", "*"))
