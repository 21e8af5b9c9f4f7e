"""JSON Lines, or one array of objects. A key of an inner object is the column `outer.inner`."""

import json
import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

import pyarrow as pa

from nearkin import InputError, ReadOptions
from nearkin_plugins.sources import engine, limits
from nearkin_plugins.sources.files.file import File
from nearkin_plugins.sources.tables.table import Table, Wanted

Keys = tuple[str | None, ...]  # None stands for each record of a list

_SAMPLE_RECORDS = 10_000


def open_table(file: File, options: ReadOptions) -> Table:
    file = file.recoded("utf-8-sig") if file.has_mark() else file
    is_list: dict[Keys, bool] = {}
    for record in _select(file, f"json FROM records LIMIT {_SAMPLE_RECORDS}")[0].to_pylist():
        for keys, value in _leaves(file, _parse(file, record), ()):
            is_list[keys] = is_list.get(keys, False) or isinstance(value, list)
    if not is_list:
        raise InputError(f"{file.origin} has no rows. Check the export that made it.")
    paths = list(is_list)

    def cell(place: int, keys: Keys) -> str:
        value = f"try_cast(cells[{place}] AS JSON)"
        if None in keys:
            inner = _pointer(keys[keys.index(None) + 1 :])
            return f"[json_extract_string(e, {inner}) FOR e IN json_extract({value}, '$[*]')]"
        return f"{value}->>'$[*]'" if is_list[keys] else f"cells[{place}]"

    def fetch(positions: Wanted) -> list[pa.ChunkedArray]:
        pointers = ", ".join(_pointer(paths[n]) for n in positions)
        cells = ", ".join(cell(place, paths[n]) for place, n in enumerate(positions, 1))
        return _select(file, f"{cells} FROM (SELECT json->>[{pointers}] AS cells FROM records)")

    return Table(file.origin, [".".join(filter(None, keys)) for keys in paths], fetch)


def _select(file: File, selection: str) -> list[pa.ChunkedArray]:
    import duckdb

    layout = "array" if file.start().lstrip().startswith(b"[") else "unstructured"
    records = f"""read_json_objects(
        {file.for_duckdb()}, format = '{layout}', maximum_object_size = {limits.LINE_BYTES}
    )"""
    try:
        with engine.connect() as database:
            query = f"WITH records AS (FROM {records}) SELECT {selection}"
            return list(database.sql(query).to_arrow_table().columns)
    except duckdb.Error as error:
        message = str(error).partition("\n")[0]
        if "maximum_object_size" in message:
            raise file.long_line("A record") from None
        if "UTF-8" in message:
            raise file.not_text() from None
        where = re.search(r"in (?:record/value|line) (\d+: [^.]*)", message)
        raise InputError(
            f"{file.origin} is not valid JSON{f' near record {where[1]}' if where else ''}. "
            "Give one object on each line, with double quotes around keys and text."
        ) from None


def _parse(file: File, record: str) -> dict[str, Any]:
    try:
        parsed = json.loads(record, parse_int=str)
    except RecursionError:
        raise _too_deep(file) from None
    except ValueError:
        parsed = None
    if not isinstance(parsed, dict):
        raise InputError(
            f"{file.origin} has a record that is not a valid JSON object: {record[:60]!r}. "
            "Give one object for each event."
        )
    return parsed


def _leaves(file: File, value: Any, keys: Keys) -> Iterator[tuple[Keys, Any]]:
    if len(keys) > limits.NESTING:
        raise _too_deep(file)
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(file, inner, (*keys, key))
    else:
        yield keys, value
    for entry in value if isinstance(value, list) and None not in keys else ():
        yield from _leaves(file, entry, (*keys, None)) if isinstance(entry, dict) else ()


def _pointer(keys: Keys) -> str:
    """As a SQL constant, and as far as any list."""
    outer = map(str, takewhile(lambda key: key is not None, keys))
    return engine.literal("".join("/" + k.replace("~", "~0").replace("/", "~1") for k in outer))


def _too_deep(file: File) -> InputError:
    return InputError(
        f"A record of {file.origin} nests more deeply than the limit of {limits.NESTING} levels. "
        "Export the events as flat records."
    )
