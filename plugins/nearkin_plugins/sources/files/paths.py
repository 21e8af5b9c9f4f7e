"""Finds the files that a location names: one file, a stream, a folder or a glob pattern.

Folders also hold what tools leave behind, such as checksums, partial downloads and copies. Reading
those would fail, or count events twice, so they are left out.
"""

import filecmp
import glob
import os
import re
import shutil
import sys
from contextlib import nullcontext
from pathlib import Path

from nearkin import InputError, Source
from nearkin_plugins.sources.files.file import File

# What marks the name of a copy: `Copy of log.csv`, `log - copy 2.csv` or `log (1).csv`.
_COPY_MARK = re.compile(r"(?i)^copy of |( - | )copy( \d+)?| ?\((\d+|copy( \d+)?)\)")
# The names of temporary files, backups, checksums and unfinished downloads.
_LEFTOVER = re.compile(
    r"(?i)_temporary|thumbs\.db|desktop\.ini|~\$.*|.*~|.*\.[a-z]+\.part|"
    r".*\.(te?mp|partial|filepart|(cr)?download|_copying_|in-?progress|pending|bak|crc|md5|sha\d+)"
)


def find_files(location: str | os.PathLike[str], origin: str, scratch: Path) -> list[File]:
    """The files at a location, which messages call `origin`.

    Only a string may be a pattern. A `Path` is taken literally, and its links must stay inside it.
    """
    path = Path(location)
    is_literal = not isinstance(location, str)
    if location == "-" or path.is_fifo():  # a stream can be read only once
        stream = nullcontext(sys.stdin.buffer) if location == "-" else path.open("rb")
        with stream as incoming, (scratch / "stream").open("wb") as copy:
            shutil.copyfileobj(incoming, copy)
        return [File(origin, scratch / "stream", scratch)]
    if path.is_file():
        return [File(origin, path, scratch)]
    if path.is_dir() and location:
        paths = _files_below(path, confined=is_literal)
    elif not is_literal:
        matches = glob.glob(str(path.expanduser()), recursive=True)  # noqa: PTH207
        paths = [Path(match) for match in sorted(matches) if Path(match).is_file()]
    else:
        paths = []
    paths = _without_leftovers(paths, path)
    if not paths:
        place = "in the folder " if path.is_dir() else ""
        raise InputError(f"There is no file {place}{origin}. Check the path.")
    _refuse_versioned_tables(paths)
    return [File(str(part), part, scratch) for part in paths]


def _files_below(folder: Path, *, confined: bool) -> list[Path]:
    """The files below a folder, less the hidden ones and markers such as Spark's `_SUCCESS`."""
    paths = []
    for path in sorted(folder.rglob("*")):
        is_hidden = any(name.startswith((".", "_")) for name in path.relative_to(folder).parts)
        if is_hidden or not path.is_file():
            continue
        if confined and not path.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{path} is a link to a file outside {folder}. Copy the file in.")
        paths.append(path)
    return paths


def _without_leftovers(paths: list[Path], named: Path) -> list[Path]:
    """The paths without copies, checksums and partial files, unless `named` asks for such files."""
    if _LEFTOVER.fullmatch(named.name) and not named.is_dir():
        return paths

    def is_leftover(path: Path) -> bool:
        names_below = set(path.parts) - set(named.parts)
        return any(map(_LEFTOVER.fullmatch, names_below))

    kept = [path for path in paths if not is_leftover(path)]
    originals = set(kept)
    return [path for path in kept if not _is_copy(path, originals)]


def _is_copy(path: Path, among: set[Path]) -> bool:
    """Whether a file such as `log (1).csv` duplicates another file, by both name and content.

    The name alone is not enough, since a browser also gives such a name to a different download.
    """
    original = path.with_name(_COPY_MARK.sub("", path.name) or path.name)
    return original != path and original in among and filecmp.cmp(path, original, shallow=False)


def _refuse_versioned_tables(paths: list[Path]) -> None:
    """Refuse the files of a table such as Delta Lake's, which also holds its deleted rows."""
    folders = {str(folder) for path in paths for folder in path.absolute().parents}
    Source.refuse_versioned(folders, lambda folder, pattern: any(Path(folder).glob(pattern)))
