"""Combines several files (parts) into one table, with columns for Hive-style partitions.

A folder or a glob pattern names several files. In a partitioned export, such as
`date=2024-03-14/part-0.parquet`, a column's value is only in the folder's name.
"""

import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from nearkin import InputError
from nearkin_plugins.sources.tables.arrays import stacked
from nearkin_plugins.sources.tables.input_table import InputTable, Wanted
from nearkin_plugins.sources.tables.names import candidates

_DATE = r"\d{4}-\d\d?-\d\d?([ T]\d\d:.*)?|20[0-3]\d[01]\d[0-3]\d"  # 2024-03-14 or 20240314
_NULL = r"__(HIVE_)?DEFAULT_PARTITION__|__NULL__|NULL"  # as Hive, Flink, BigQuery and DuckDB do


def with_partitions(parts: list[InputTable], paths: list[Path]) -> list[InputTable]:
    """Add a column for each Hive-style `key=value` folder in the parts' paths.

    The column is empty in a part without that folder. If no key is named like a time, a `date`
    column is derived from any keys that hold dates.
    """
    found = [_partition_of(path) for path in paths]
    keys = list(dict.fromkeys(key for partition in found for key in partition))
    partitions = [{key: partition.get(key, "") for key in keys} for partition in found]
    if not candidates("time", keys):
        _add_dates(partitions, keys)
    return list(map(_with_columns, parts, partitions))


def _add_dates(partitions: list[dict[str, str]], keys: list[str]) -> None:
    """Add the key `date`: from the first key that holds dates, or from year, month and day."""
    single_keys = [[key] for key in keys]
    for date_keys in [*single_keys, ["year", "month", "day"]]:
        dates = [_date(partition, date_keys) for partition in partitions]
        if any(re.fullmatch(_DATE, date) for date in dates):
            for partition, date in zip(partitions, dates, strict=True):
                partition["date"] = date
            return


def _partition_of(path: Path) -> dict[str, str]:
    """The keys and values of the `key=value` folders above a file."""
    pairs = (map(unquote, name.split("=", 1)) for name in path.parent.parts if "=" in name)
    return {key: "" if re.fullmatch(_NULL, value) else value for key, value in pairs}


def _date(partition: dict[str, str], date_keys: list[str]) -> str:
    """Join the values of these keys with hyphens, or return "" unless each starts with a digit."""
    partition = {"day": "1"} | partition  # monthly partitions have no day
    values = [partition.get(key, "") for key in date_keys]
    if not all(value[:1].isdecimal() for value in values):
        return ""
    # pandas writes `2024.0` in a column that has missing values.
    return "-".join(value.removesuffix(".0") for value in values)


def _with_columns(part: InputTable, partition: dict[str, str]) -> InputTable:
    """The part with a constant column for each key of its partition."""
    width = len(part.names)
    added = [key for key in partition if key not in part.names]

    def fetch(positions: Wanted) -> list[pa.ChunkedArray]:
        stored = {n: numeric for n, numeric in positions.items() if n < width}
        stored = stored or {0: False}  # some column must tell the number of rows
        columns = dict(zip(stored, part.fetch(stored), strict=True))
        n_rows = len(columns[min(stored)])
        for position in positions.keys() - stored.keys():
            value = partition[added[position - width]]
            columns[position] = stacked([pa.repeat(value, n_rows)])
        return [columns[position] for position in positions]

    return replace(part, names=[*part.names, *added], fetch=fetch, partitions=added)


def joined(origin: str, parts: list[InputTable]) -> InputTable:
    """The parts as one table. Their columns are matched by name."""
    first = parts[0]
    parts = [_with_header_of(first, part) for part in parts]
    later_names = (name for part in parts for name in part.names if name not in first.names)
    names = [*first.names, *dict.fromkeys(later_names)]

    def positions_in(part: InputTable, positions: Wanted) -> Wanted:
        if part.names == first.names and max(positions) < len(part.names):
            return positions
        if missing := [names[n] for n in positions if names[n] not in part.names]:
            raise InputError(
                f"{part.origin} has no column {missing[0]}, as other parts of {origin} have. "
                "Name one file, or a pattern such as logs/part-*.csv."
            )
        return {part.names.index(names[n]): numeric for n, numeric in positions.items()}

    def fetch(positions: Wanted) -> list[pa.ChunkedArray]:
        pieces = [part.fetch(positions_in(part, positions)) for part in parts]
        return [stacked(column) for column in zip(*pieces, strict=True)]

    in_every_part = set(names).intersection(*(part.names for part in parts))
    partial = set(names) - in_every_part
    nodes = _joined_nodes(parts)
    return replace(first, origin=origin, names=names, fetch=fetch, nodes=nodes, partial=partial)


def _with_header_of(first: InputTable, part: InputTable) -> InputTable:
    """When one file was split by lines, only the first part has the header that all share."""
    if first.has_header and not part.has_header and len(part.names) == len(first.names):
        return replace(part, names=first.names)
    return part


def _joined_nodes(parts: list[InputTable]) -> tuple[pa.Array, pa.Array] | None:
    """The users and the items that the parts list apart from their events, if any part does."""
    listed = [part.nodes for part in parts if part.nodes]
    if not listed:
        return None
    users, items = zip(*listed, strict=True)
    return pa.concat_arrays(users), pa.concat_arrays(items)
