"""Finds the files that a location names, and the reader for each."""

import glob
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

from nearkin import InputError, Reading, ReadOptions, scratch_folder
from nearkin_plugins.sources import limits
from nearkin_plugins.sources.databases import URL_START
from nearkin_plugins.sources.files import (
    delimited,
    graph_files,
    json_records,
    lists,
    parquet,
    parts,
    workbook,
    xml_records,
)
from nearkin_plugins.sources.files.file import File
from nearkin_plugins.sources.tables.events import read_events
from nearkin_plugins.sources.tables.input_table import InputTable
from nearkin_plugins.sources.tables.roles import wants_events
from nearkin_plugins.sources.tables.source import TableSource

_READERS: dict[str, Callable[[File, ReadOptions], InputTable]] = {
    "csv": delimited.open_table,
    "json": json_records.open_table,
    "xml": xml_records.open_table,
    "parquet": parquet.open_table,
    "excel": workbook.open_table,
    "adjacency": lists.open_adjacency,
    "baskets": lists.open_baskets,
    **dict.fromkeys(graph_files.STARTS, graph_files.open_table),
}
_BINARY_STARTS = {"parquet": rb"PAR1", "excel": rb"PK\x03\x04|\xd0\xcf\x11\xe0"}
_TEXT_STARTS = {
    "json": rb"""((//|#|```).*\n)*\s*(\{\s*["'}]|\[\s*[{\]])""",
    **graph_files.STARTS,
    "xml": rb"\s*<(\?xml|!--|!DOCTYPE|rss|feed|rdf:|[A-Za-z]\w*>\s*<[A-Za-z])",
    "csv": rb"",
}
_PAJEK = rb"(?i)(\s*%.*\n)*\s*\*(network\b|vertices\s+\d|(arcs|edges)(list)?\s)"
_OTHER_NAMES = {"tsv": "csv", "jsonl": "json", "ndjson": "json", "xlsx": "excel"}


class Files(TableSource):
    """A file, a folder or a glob of parts, or `-` for standard input."""

    name = "files"

    def accepts(self, location: object) -> bool:
        return isinstance(location, os.PathLike) or (
            isinstance(location, str) and not URL_START.match(location)
        )

    def read_part(self, location: object, options: ReadOptions, part: tuple[int, int]) -> Reading:
        assert isinstance(location, str | os.PathLike)
        if location == "-" or Path(location).is_fifo() or options.format == "matrix":
            raise InputError(f"A stream or a matrix is read in one piece. {_parts_wanted(part)}")
        with self.open(location, options, part) as table:
            paths = [file.path for file in _files(location, table.origin, Path())]
            pieces = [f"{path.name} {path.stat().st_size}" for path in paths]
            return replace(read_events(table, options), pieces=pieces)

    @contextmanager
    def open(
        self, location: object, options: ReadOptions, part: tuple[int, int] = (0, 1)
    ) -> Iterator[InputTable]:
        """Open the shard `part`, given as (index, count), as one table.

        Shards take whole files, or Parquet row groups if there are fewer files than shards.
        """
        assert isinstance(location, str | os.PathLike)
        origin = "standard input" if location == "-" else os.fspath(location)
        with scratch_folder() as scratch, ExitStack() as stack:
            try:
                found = [f for f in _files(location, origin, scratch) if f.path.stat().st_size]
                if not found:
                    raise InputError(f"{origin} is empty. Check the export that made it.")
                if len(found) >= part[1]:
                    found = found[part[0] :: part[1]]
                    part = (0, 1)
                files = [_recognised(file, options) for file in found]
                if options.format is None and files[0][1] == "csv" and wants_events(options):
                    stack.enter_context(_advising(files[0][0], options))
                tables = [_open(file, kind, options, part) for file, kind in files]
                if found[0].origin != origin:
                    tables = parts.with_partitions(tables, [file.path for file in found])
                limits.require_room(origin, sum(table.size for table in tables))
                yield tables[0] if len(tables) == 1 else parts.joined(origin, tables)
            except OSError as error:
                raise InputError(f"Cannot read {origin}: {error.strerror or error}.") from None


@contextmanager
def _advising(file: File, options: ReadOptions) -> Iterator[None]:
    """Append suggestions of another --format to any `InputError` from the block."""
    try:
        yield
    except InputError as refusal:
        raise InputError(" ".join([str(refusal), *lists.advice(file, options)])) from None


def _files(location: str | os.PathLike[str], origin: str, scratch: Path) -> list[File]:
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
        paths = _parts_of(path, confined=is_literal)
    elif not is_literal:
        matches = glob.glob(str(path.expanduser()), recursive=True)  # noqa: PTH207
        paths = [Path(match) for match in sorted(matches) if Path(match).is_file()]
    else:
        paths = []
    if not (paths := parts.finished(paths, path)):
        place = "in the folder " if path.is_dir() else ""
        raise InputError(f"There is no file {place}{origin}. Check the path.")
    parts.refuse_versioned(paths)
    return [File(str(part), part, scratch) for part in paths]


def _parts_of(folder: Path, *, confined: bool) -> list[Path]:
    """The files below a folder, less the hidden ones and markers such as Spark's `_SUCCESS`."""
    paths = [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file() and not any(p[0] in "._" for p in path.relative_to(folder).parts)
    ]
    for part in paths:
        if confined and not part.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{part} is a link to a file outside {folder}. Copy the file in.")
    return paths


def _recognised(file: File, options: ReadOptions) -> tuple[File, str]:
    """The decompressed file and its format.

    Unless --format is given, the format is detected by content, since an upload or a pipe has no
    file name.
    """
    file = file.unpacked()
    if file.start().startswith(b"SQLite format 3"):
        raise InputError(
            f"{file.origin} is a SQLite database. Give it as sqlite:///{file.origin}, with --table."
        )
    kinds = [kind for kind, start in _BINARY_STARTS.items() if re.match(start, file.start())]
    file = file if kinds else file.recoded(options.encoding)
    if re.match(_PAJEK, file.start()):
        raise InputError(
            f"{file.origin} is a Pajek file, which is not read. Save it as GraphML, in Gephi or "
            'with networkx.write_graphml(networkx.read_pajek("graph.net"), "graph.graphml").'
        )
    kinds += [kind for kind, start in _TEXT_STARTS.items() if re.match(start, file.start())]
    if options.format in (None, Files.name, "matrix"):
        return file, kinds[0]
    return file, _OTHER_NAMES.get(options.format, options.format)


def _parts_wanted(part: tuple[int, int]) -> str:
    return f"Give at least {part[1]} files, or Parquet with so many row groups."


def _open(file: File, kind: str, options: ReadOptions, part: tuple[int, int]) -> InputTable:
    if part[1] > 1:
        if kind == "parquet" and (table := parquet.open_table(file, options, part)).size:
            return table
        raise InputError(f"{file.origin} has too few parts. {_parts_wanted(part)}")
    if kind not in _READERS:
        raise InputError(f"There is no format {kind}. Choose from: {', '.join(_READERS)}, matrix.")
    table = _READERS[kind](file, replace(options, format=kind))
    return replace(table, size=file.lines_by_sample()) if kind in ("csv", "json") else table
