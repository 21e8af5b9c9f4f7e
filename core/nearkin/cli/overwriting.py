"""The check, run before each built-in command, that no output file is also an input."""

import glob
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from nearkin.errors import InputError

# The parameters with which each command names a file to write.
_OUTPUTS = {
    "audience": ("file",),
    "backup": ("file",),
    "embed": ("path",),
    "evaluate": ("chart",),
    "plot": ("path",),
    "recommend": ("file",),
    "similar": ("file",),
    "similar_users": ("file",),
    "vectors": ("user_file", "item_file", "taste_file"),
}
# The parameters with which any command names something to read.
_INPUTS = (
    "config",
    "data",
    "edges",
    "events",
    "items",
    "labels",
    "plugins",
    "source",
    "table",
    "test",
    "user_table",
)
_SQLITE_URL = "sqlite:///"


def refuse_overwriting(command: str, given: Mapping[str, Any]) -> None:
    """Refuse an output that is one of the command's inputs, under whatever name or link."""
    for parameter in _OUTPUTS.get(command, ()):
        output = given[parameter]
        if output is not None and _is_input(str(output), given):
            raise InputError(
                f"{output} is an input of this command, which would overwrite it. Name another "
                "file to write."
            )


def _is_input(output: str, given: Mapping[str, Any]) -> bool:
    if output.startswith("s3://"):
        return any(output == location for location in _locations_read(given))
    if not os.path.isfile(output):  # noqa: PTH113  # unlike Path's, it takes any text
        return False
    return any(path.is_file() and path.samefile(output) for path in _files_read(given))


def _locations_read(given: Mapping[str, Any]) -> Iterator[str]:
    for parameter in _INPUTS:
        value = given.get(parameter) or []
        yield from map(str, value if isinstance(value, list) else [value])


def _files_read(given: Mapping[str, Any]) -> Iterator[Path]:
    for location in _locations_read(given):
        yield from _files_at(location.removeprefix(_SQLITE_URL))
    if "store" in given:
        store = Path(given["store"])
        yield from store.glob("events.sqlite*")
        for versions in store.glob("*/versions"):
            yield from versions.parent.rglob("*")


def _files_at(location: str) -> Iterator[Path]:
    """The files that a path, a folder or a glob pattern names. A URL names none."""
    for name in location, *glob.glob(location, recursive=True):  # noqa: PTH207
        if os.path.isdir(name):  # noqa: PTH112
            yield from Path(name).rglob("*")
        elif os.path.isfile(name):  # noqa: PTH113
            yield Path(name)
