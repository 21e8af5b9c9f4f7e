"""Finds the files that a location names, and the reader for each."""

import glob
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from nearkin import InputError, ReadOptions
from nearkin_plugins.sources import limits
from nearkin_plugins.sources.databases import URL_START
from nearkin_plugins.sources.files import adjacency, delimited, json_records, parquet, workbook
from nearkin_plugins.sources.files.file import File
from nearkin_plugins.sources.tables.source import TableSource
from nearkin_plugins.sources.tables.table import Table, Wanted, stacked

_READERS: dict[str, Callable[[File, ReadOptions], Table]] = {
    "csv": delimited.open_table,
    "json": json_records.open_table,
    "parquet": parquet.open_table,
    "excel": workbook.open_table,
    "adjacency": adjacency.open_table,
}
_JSON_START = re.compile(rb"""((//|#|```).*\n)*\s*(\{\s*["'}]|\[\s*[{\]])""")
_OTHER_NAMES = {"tsv": "csv", "jsonl": "json", "ndjson": "json", "xlsx": "excel"}


class Files(TableSource):
    """A file, a folder or a glob of parts, or `-` for standard input."""

    name = "files"

    def accepts(self, location: object) -> bool:
        return isinstance(location, os.PathLike) or (
            isinstance(location, str) and not URL_START.match(location)
        )

    @contextmanager
    def open(self, location: object, options: ReadOptions) -> Iterator[Table]:
        assert isinstance(location, str | os.PathLike)
        origin = "standard input" if location == "-" else os.fspath(location)
        with tempfile.TemporaryDirectory(prefix="nearkin-") as scratch:
            try:
                files = _files(location, origin, Path(scratch))
                parts = [_open(file, options) for file in files if file.path.stat().st_size]
                if not parts:
                    raise InputError(f"{origin} is empty. Check the export that made it.")
                limits.require_room(origin, sum(part.size for part in parts))
                yield parts[0] if len(parts) == 1 else _joined(origin, parts)
            except OSError as error:
                raise InputError(f"Cannot read {origin}: {error.strerror or error}.") from None


def _files(location: str | os.PathLike[str], origin: str, scratch: Path) -> list[File]:
    path, is_literal = Path(location), not isinstance(location, str)
    if location == "-" or path.is_fifo():  # a stream can be read only once
        stream = nullcontext(sys.stdin.buffer) if location == "-" else path.open("rb")
        with stream as incoming, (scratch / "stream").open("wb") as copy:
            shutil.copyfileobj(incoming, copy)
        return [File(origin, scratch / "stream", scratch)]
    if path.is_file():
        return [File(origin, path, scratch)]
    if path.is_dir() and location:
        paths = _parts_of(path, confined=is_literal)
    elif not is_literal:
        matches = glob.glob(str(path.expanduser()), recursive=True)  # noqa: PTH207
        paths = [Path(match) for match in sorted(matches) if Path(match).is_file()]
    else:
        paths = []
    if not paths:
        place = "in the folder " if path.is_dir() else ""
        raise InputError(f"There is no file {place}{origin}. Check the path.")
    return [File(str(part), part, scratch) for part in paths]


def _parts_of(folder: Path, *, confined: bool) -> list[Path]:
    """The files below a folder, less the hidden ones and markers such as Spark's `_SUCCESS`."""
    parts = [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file() and not any(p[0] in "._" for p in path.relative_to(folder).parts)
    ]
    for part in parts:
        if confined and not part.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{part} is a link to a file outside {folder}. Copy the file in.")
    return parts


def _open(file: File, options: ReadOptions) -> Table:
    file = file.unpacked()
    kind = _binary_format(file)
    if kind is None:
        file = file.recoded(options.encoding)
        kind = "json" if _JSON_START.match(file.start()) else "csv"
    if options.format not in (None, Files.name):
        kind = _OTHER_NAMES.get(options.format, options.format)
    if kind not in _READERS:
        raise InputError(f"There is no format {kind}. Choose from: {', '.join(_READERS)}.")
    table = _READERS[kind](file, options)
    return replace(table, size=file.lines_by_sample()) if kind in ("csv", "json") else table


def _binary_format(file: File) -> str | None:
    """By content, since an upload or a pipe has no name to go by."""
    start = file.start()
    if start.startswith(b"SQLite format 3"):
        raise InputError(
            f"{file.origin} is a SQLite database. Give it as sqlite:///{file.origin}, with --table."
        )
    if start.startswith(b"PAR1"):
        return "parquet"
    return "excel" if start.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")) else None


def _joined(origin: str, parts: list[Table]) -> Table:
    """The parts as one table. Their columns are matched by name."""
    first = parts[0]
    for n, part in enumerate(parts):
        if first.headed and not part.headed and len(part.names) == len(first.names):
            parts[n] = replace(part, names=first.names)  # one file, split by lines
    names = [*first.names]
    names += dict.fromkeys(name for part in parts for name in part.names if name not in first.names)

    def fetch(positions: Wanted) -> list[pa.ChunkedArray]:
        pieces = []
        for part in parts:
            if part.names == first.names and max(positions) < len(part.names):
                pieces.append(part.fetch(positions))
                continue
            for name in {names[position] for position in positions} - set(part.names):
                raise InputError(
                    f"{part.origin} has no column {name}, as other parts of {origin} have. "
                    "Name one file, or a pattern such as logs/part-*.csv."
                )
            moved = {part.names.index(names[n]): numeric for n, numeric in positions.items()}
            pieces.append(part.fetch(moved))
        return [stacked(column) for column in zip(*pieces, strict=True)]

    lone = [part.nodes for part in parts if part.nodes]
    nodes = tuple(map(pa.concat_arrays, zip(*lone, strict=True))) or None
    sample = first.sample if len(names) == len(first.names) else ()
    partial = set(names) - set(names).intersection(*(part.names for part in parts))
    return replace(
        first, origin=origin, names=names, fetch=fetch, nodes=nodes, sample=sample, partial=partial
    )
