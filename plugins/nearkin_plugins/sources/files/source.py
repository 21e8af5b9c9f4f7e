"""The source for files: detects each file's format by its content, and picks the reader for it."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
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
from nearkin_plugins.sources.files.paths import find_files
from nearkin_plugins.sources.files.shard import WHOLE, Shard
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
# How a file of each format begins. The first match counts, so anything else is CSV.
_BINARY_STARTS = {"parquet": rb"PAR1", "excel": rb"PK\x03\x04|\xd0\xcf\x11\xe0"}
_TEXT_STARTS = {
    # An object or an array of objects, perhaps after comments.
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
        shard = Shard(*part)
        if location == "-" or Path(location).is_fifo() or options.format == "matrix":
            raise InputError(f"A stream or a matrix is read in one piece. {_parts_wanted(shard)}")
        with self.open(location, options, shard) as table:
            paths = [file.path for file in find_files(location, table.origin, Path())]
            pieces = [f"{path.name} {path.stat().st_size}" for path in paths]
            return replace(read_events(table, options), pieces=pieces)

    @contextmanager
    def open(
        self, location: object, options: ReadOptions, shard: Shard = WHOLE
    ) -> Iterator[InputTable]:
        """Open one shard of the files as one table.

        Shards take whole files, or Parquet row groups if there are fewer files than shards.
        """
        assert isinstance(location, str | os.PathLike)
        origin = "standard input" if location == "-" else os.fspath(location)
        with scratch_folder() as scratch, ExitStack() as stack:
            try:
                found = find_files(location, origin, scratch)
                found = [file for file in found if file.path.stat().st_size]
                if not found:
                    raise InputError(f"{origin} is empty. Check the export that made it.")
                if len(found) >= shard.total:
                    found = found[shard.rank :: shard.total]
                    shard = WHOLE
                files = [_recognised(file, options) for file in found]
                first_file, first_kind = files[0]
                if options.format is None and first_kind == "csv" and wants_events(options):
                    stack.enter_context(_suggesting_formats(first_file, options))
                tables = [_open(file, kind, options, shard) for file, kind in files]
                is_folder_or_pattern = found[0].origin != origin
                if is_folder_or_pattern:
                    tables = parts.with_partitions(tables, [file.path for file in found])
                limits.require_memory_for_rows(origin, sum(table.size for table in tables))
                yield tables[0] if len(tables) == 1 else parts.joined(origin, tables)
            except OSError as error:
                raise InputError(f"Cannot read {origin}: {error.strerror or error}.") from None


@contextmanager
def _suggesting_formats(file: File, options: ReadOptions) -> Iterator[None]:
    """Append suggestions of another --format to any `InputError` from the block."""
    try:
        yield
    except InputError as error:
        raise InputError(" ".join([str(error), *lists.advice(file, options)])) from None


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


def _parts_wanted(shard: Shard) -> str:
    return f"Give at least {shard.total} files, or Parquet with so many row groups."


def _open(file: File, kind: str, options: ReadOptions, shard: Shard) -> InputTable:
    if shard.total > 1:
        if kind == "parquet":
            table = parquet.open_table(file, options, shard)
            if table.size:
                return table
        raise InputError(f"{file.origin} has too few parts. {_parts_wanted(shard)}")
    if kind not in _READERS:
        raise InputError(f"There is no format {kind}. Choose from: {', '.join(_READERS)}, matrix.")
    table = _READERS[kind](file, replace(options, format=kind))
    return replace(table, size=file.estimate_lines()) if kind in ("csv", "json") else table
