"""A table that is kept as many files."""

import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from nearkin import InputError
from nearkin_plugins.sources.tables.names import candidates
from nearkin_plugins.sources.tables.table import Table, Wanted, stacked

_LOGS = {"Delta": "_delta_log", "Hudi": ".hoodie", "Iceberg": "metadata/*.metadata.json"}


def refuse_versioned(paths: list[Path]) -> None:
    for folder in {folder for path in paths for folder in path.absolute().parents}:
        for kind in (kind for kind, log in _LOGS.items() if any(folder.glob(log))):
            raise InputError(
                f"{folder} is a table of {kind}, whose files also hold the rows that were deleted. "
                "Export its current rows as Parquet, or give them to nearkin.read as a data frame."
            )


def with_partitions(part: Table, path: Path) -> Table:
    """With a column for each folder above it that is named `key=value`, as Hive does."""
    pairs = (map(unquote, name.split("=", 1)) for name in path.parent.parts if "=" in name)
    keys = {key: value.replace("__HIVE_DEFAULT_PARTITION__", "") for key, value in pairs}
    spelled = [*keys.values(), f"{keys.get('year')}-{keys.get('month')}-{keys.get('day', 1)}"]
    dates = [
        text for text in spelled if re.fullmatch(r"\d{4}-\d\d?-\d\d?|20[0-3]\d[01]\d[0-3]\d", text)
    ]
    if dates and not candidates("time", list(keys)):
        keys["date"] = dates[0]
    width, added = len(part.names), [key for key in keys if key not in part.names]

    def fetch(positions: Wanted) -> list[pa.ChunkedArray]:
        own = {n: numeric for n, numeric in positions.items() if n < width} or {0: False}
        columns = dict(zip(own, part.fetch(own), strict=True))
        for n in positions.keys() - own.keys():
            columns[n] = stacked([pa.repeat(keys[added[n - width]], len(columns[min(own)]))])
        return [columns[n] for n in positions]

    return replace(part, names=[*part.names, *added], fetch=fetch, partitions=added)


def joined(origin: str, parts: list[Table]) -> Table:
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
