"""Edits one placement in the placements' TOML, and keeps the other lines and comments.

A placement is the stored settings and rules of one place on a page. People write the file by hand,
and the web console's editor changes it through this module.
"""

import tomllib
from collections.abc import Mapping, MutableMapping
from contextlib import suppress
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError


def with_placement(text: str, name: str, table: Mapping[str, Any] | None) -> str:
    """The TOML `text` with the placement `name` set to `table`, or removed if that is None.

    The result is not validated. An unchanged value keeps its formatting and its comment.
    """
    wanted = tomllib.loads(text)
    placements = wanted.setdefault("placements", {})
    if table is None:
        placements.pop(name, None)
    else:
        placements[name] = dict(table)
    # tomlkit mishandles some layouts, such as a table in several pieces. They are written anew.
    with suppress(LookupError, ValueError, TOMLKitError):
        edited = _edited(text, name, table)
        result = tomllib.loads(edited)
        result.setdefault("placements", {})
        if result == wanted:
            return edited
    return _written_anew(wanted)


def _edited(text: str, name: str, table: Mapping[str, Any] | None) -> str:
    """Make the change in the text itself, so that its comments stay."""
    document = tomlkit.parse(text)
    placements = document.setdefault("placements", tomlkit.table(is_super_table=True))
    if table is None:
        placements.pop(name, None)
    elif name in placements:
        _update(placements[name], table)
    else:
        placements[name] = _in_toml(table)
    return tomlkit.dumps(document)


def _written_anew(tables: Mapping[str, Any]) -> str:
    """Write the whole file from its values, without its comments."""
    placements = tomlkit.table(is_super_table=True)
    for name, table in tables["placements"].items():
        placements[name] = _in_toml(table)
    return tomlkit.dumps({**tables, "placements": placements})


def _update(written: MutableMapping[str, Any], table: Mapping[str, Any]) -> None:
    """Make `written` equal to `table`, and touch only the keys that differ."""
    for key in [key for key in written if key not in table]:
        del written[key]
    for key, value in table.items():
        if key not in written or written[key] != value:
            written[key] = _value_in_toml(key, value)


def _in_toml(table: Mapping[str, Any]) -> Any:
    written = tomlkit.table()
    _update(written, table)
    return written


def _value_in_toml(key: str, value: Any) -> Any:
    """Rules become `[[...]]` sections, and any other table stands on one line."""
    if key == "rules" and value:
        rules = tomlkit.aot()  # an array of tables
        for rule in value:
            rules.append(_in_toml(rule))
        return rules
    if isinstance(value, Mapping):
        inline = tomlkit.inline_table()
        inline.update(value)
        return inline
    return value
