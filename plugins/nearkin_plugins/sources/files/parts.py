"""Combines several files (parts) into one table, with columns for Hive-style partitions."""

import filecmp
import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from nearkin import InputError, Source
from nearkin_plugins.sources.tables.input_table import InputTable, Wanted, stacked
from nearkin_plugins.sources.tables.names import candidates

_COPY_MARK = re.compile(r"(?i)^copy of |( - | )copy( \d+)?| ?\((\d+|copy( \d+)?)\)")
_DATE = r"\d{4}-\d\d?-\d\d?([ T]\d\d:.*)?|20[0-3]\d[01]\d[0-3]\d"
_NULL = r"__(HIVE_)?DEFAULT_PARTITION__|__NULL__|NULL"  # as Hive, Flink, BigQuery and DuckDB do
_LEFTOVER = re.compile(
    r"(?i)_temporary|thumbs\.db|desktop\.ini|~\$.*|.*~|.*\.[a-z]+\.part|"
    r".*\.(te?mp|partial|filepart|(cr)?download|_copying_|in-?progress|pending|bak|crc|md5|sha\d+)"
)


def finished(paths: list[Path], named: Path) -> list[Path]:
    """The paths without copies, checksums and partial files, unless `named` asks for such files."""
    if _LEFTOVER.fullmatch(named.name) and not named.is_dir():
        return paths
    kept = [p for p in paths if not any(map(_LEFTOVER.fullmatch, set(p.parts) - set(named.parts)))]
    among = set(kept)
    return [path for path in kept if not _is_copy(path, among)]


def _is_copy(path: Path, among: set[Path]) -> bool:
    """Whether a file such as `log (1).csv` duplicates another file, by both name and content.

    The name alone is not enough, since a browser also gives such a name to a different download.
    """
    original = path.with_name(_COPY_MARK.sub("", path.name) or path.name)
    return original != path and original in among and filecmp.cmp(path, original, shallow=False)


def refuse_versioned(paths: list[Path]) -> None:
    folders = {str(folder) for path in paths for folder in path.absolute().parents}
    Source.refuse_versioned(folders, lambda folder, pattern: any(Path(folder).glob(pattern)))


def with_partitions(parts: list[InputTable], paths: list[Path]) -> list[InputTable]:
    """Add a column for each Hive-style `key=value` folder in the parts' paths.

    The column is empty in a part without that folder. If no key is named like a time, a `date`
    column is derived from any keys that hold dates.
    """
    found = [_keys(path) for path in paths]
    names = list(dict.fromkeys(key for keys in found for key in keys))
    rows = [{name: keys.get(name, "") for name in names} for keys in found]
    if not candidates("time", names):
        for way in [*([name] for name in names), ["year", "month", "day"]]:
            dates = [_date([({"day": "1"} | row).get(name, "") for name in way]) for row in rows]
            if any(re.fullmatch(_DATE, date) for date in dates):
                rows = [row | {"date": date} for row, date in zip(rows, dates, strict=True)]
                break
    return list(map(_with_columns, parts, rows))


def _keys(path: Path) -> dict[str, str]:
    pairs = (map(unquote, name.split("=", 1)) for name in path.parent.parts if "=" in name)
    return {key: "" if re.fullmatch(_NULL, value) else value for key, value in pairs}


def _date(values: list[str]) -> str:
    """Join the parts of a date with hyphens, or return "" unless each starts with a digit.

    A trailing `.0` is dropped: pandas writes `2024.0` in a column that has missing values.
    """
    whole = all(value[:1].isdecimal() for value in values)
    return "-".join(value.removesuffix(".0") for value in values) if whole else ""


def _with_columns(part: InputTable, keys: dict[str, str]) -> InputTable:
    width = len(part.names)
    added = [key for key in keys if key not in part.names]

    def fetch(positions: Wanted) -> list[pa.ChunkedArray]:
        own = {n: numeric for n, numeric in positions.items() if n < width} or {0: False}
        columns = dict(zip(own, part.fetch(own), strict=True))
        for n in positions.keys() - own.keys():
            columns[n] = stacked([pa.repeat(keys[added[n - width]], len(columns[min(own)]))])
        return [columns[n] for n in positions]

    return replace(part, names=[*part.names, *added], fetch=fetch, partitions=added)


def joined(origin: str, parts: list[InputTable]) -> InputTable:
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
    partial = set(names) - set(names).intersection(*(part.names for part in parts))
    return replace(first, origin=origin, names=names, fetch=fetch, nodes=nodes, partial=partial)
