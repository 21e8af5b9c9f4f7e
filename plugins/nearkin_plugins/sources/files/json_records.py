"""Reads JSON Lines, or an array of objects. A nested key becomes the column `outer.inner`.

Python parses the first records to find the columns. DuckDB then extracts the wanted ones from all.
"""

import json
import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

import pyarrow as pa

from nearkin import InputError, ReadOptions
from nearkin_plugins.sources import engine, limits
from nearkin_plugins.sources.files.file import File
from nearkin_plugins.sources.tables import names
from nearkin_plugins.sources.tables.input_table import SAMPLE_ROWS, InputTable, Wanted, sample_of

Keys = tuple[str | None, ...]  # None stands for each record of a list

_SAMPLE_RECORDS = 10_000
# A document with a key for one of these roles is a record itself, and wraps no others.
_ROLES_OF_A_RECORD = ("user", "basket", "id", "sku")


def open_table(file: File, options: ReadOptions) -> InputTable:
    if file.has_byte_order_mark():
        file = file.recoded("utf-8-sig")
    records = _first_records(file)
    wrapper, wrapped_records = _wrapped(records[0]) if len(records) == 1 else ("", [])
    if wrapped_records:
        file = file.with_lines(json.dumps(record) for record in wrapped_records)
        records = wrapped_records[:_SAMPLE_RECORDS]
    holds_lists = _find_fields(file, records)
    paths = list(holds_lists)

    def fetch(positions: Wanted) -> list[pa.ChunkedArray]:
        wanted = [paths[position] for position in positions]
        pointers = ", ".join(map(_pointer, wanted))
        cells = ", ".join(
            _cell_sql(f"cells[{number}]", keys, holds_lists[keys])
            for number, keys in enumerate(wanted, 1)
        )
        return _select(file, f"{cells} FROM (SELECT json->>[{pointers}] AS cells FROM records)")

    first_rows = [dict(_leaves(file, record, ())) for record in records[:SAMPLE_ROWS]]
    sample = sample_of(
        [None if holds_lists[keys] else row.get(keys) for row in first_rows] for keys in paths
    )
    columns = [".".join(filter(None, keys)) for keys in paths]
    return InputTable(file.origin, columns, fetch, sample=sample, wrapper=wrapper)


def _find_fields(file: File, records: list[dict[str, Any]]) -> dict[Keys, bool]:
    """The key path of each field of the records, and whether it holds a list in any of them."""
    holds_lists: dict[Keys, bool] = {}
    for record in records:
        for keys, value in _leaves(file, record, ()):
            holds_lists[keys] = holds_lists.get(keys, False) or isinstance(value, list)
    if not holds_lists:
        raise InputError(f"{file.origin} has no rows. Check the export that made it.")
    return holds_lists


def _cell_sql(text: str, keys: Keys, holds_lists: bool) -> str:
    """The SQL for a field's cell. `text` is the SQL for the JSON text at `_pointer(keys)`."""
    value = f"try_cast({text} AS JSON)"
    if None in keys:  # one field of each record of a list
        inner = _pointer(keys[keys.index(None) + 1 :])
        return f"[json_extract_string(e, {inner}) FOR e IN json_extract({value}, '$[*]')]"
    if not holds_lists:
        return text
    # In a column of lists, a single value becomes a list of one.
    entries = f"WHEN json_type({value}) = 'ARRAY' THEN {value}->>'$[*]'"
    return f"CASE {entries} WHEN {text} <> '' THEN [{text}] END"


def _first_records(file: File) -> list[dict[str, Any]]:
    texts = _select(file, f"json FROM records LIMIT {_SAMPLE_RECORDS}")[0]
    return [_parse(file, text) for text in texts.to_pylist()]


def _wrapped(document: dict[str, Any], depth: int = 0) -> tuple[str, list[dict[str, Any]]]:
    """The dotted key path and the records of a wrapper document such as `{"products": [...]}`.

    No records are returned if the document is itself a record, or holds several lists of records.
    """
    plain = [key for key, value in document.items() if not isinstance(value, list)]
    if depth > limits.NESTING or any(names.candidates(role, plain) for role in _ROLES_OF_A_RECORD):
        return "", []
    if _are_items_by_id(document):
        return "", [{"id": key} | fields for key, fields in document.items()]
    found: list[tuple[str, list[dict[str, Any]]]] = []
    for key, value in document.items():
        if isinstance(value, dict):
            below, records = _wrapped(value, depth + 1)
            found.append((f"{key}.{below}".rstrip("."), records))
        elif isinstance(value, list) and all(isinstance(entry, dict) for entry in value):
            is_graphql = key == "edges" and all(isinstance(e.get("node"), dict) for e in value)
            found.append((key, [edge["node"] for edge in value] if is_graphql else value))
    found = [(key, records) for key, records in found if records]
    return found[0] if len(found) == 1 else ("", [])


def _are_items_by_id(document: dict[str, Any]) -> bool:
    """Whether the document maps ids to items, as in `{"a7": {"title": "Mug"}, "a8": ...}`."""
    if len(document) < 2 or not all(isinstance(fields, dict) for fields in document.values()):
        return False
    first = next(iter(document.values()))
    return bool(names.candidates("title", list(first))) and not any(map(names.is_known, document))


def _select(file: File, selection: str) -> list[pa.ChunkedArray]:
    """Run `SELECT selection`, where the table `records` has each record in its column `json`."""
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
            raise file.long_line_error("A record") from None
        if "UTF-8" in message:
            raise file.encoding_error() from None
        where = re.search(r"in (?:record/value|line) (\d+: [^.]*)", message)
        raise InputError(
            f"{file.origin} is not valid JSON{f' near record {where[1]}' if where else ''}. "
            "Give one object on each line, with double quotes around keys and text."
        ) from None


def _parse(file: File, record: str) -> dict[str, Any]:
    try:
        parsed = json.loads(record, parse_int=str, parse_float=str)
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
    """Yield the key path and value of each non-object field, and of fields in a list of records."""
    if len(keys) > limits.NESTING:
        raise _too_deep(file)
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(file, inner, (*keys, key))
    else:
        yield keys, value
    if isinstance(value, list) and None not in keys:
        for entry in value:
            if isinstance(entry, dict):
                yield from _leaves(file, entry, (*keys, None))


def _pointer(keys: Keys) -> str:
    """The JSON Pointer of a key path, up to the first list, as a SQL literal."""
    outer = map(str, takewhile(lambda key: key is not None, keys))
    escaped = [key.replace("~", "~0").replace("/", "~1") for key in outer]
    return engine.literal("".join(f"/{key}" for key in escaped))


def _too_deep(file: File) -> InputError:
    return InputError(
        f"A record of {file.origin} nests more deeply than the limit of {limits.NESTING} levels. "
        "Export the events as flat records."
    )
