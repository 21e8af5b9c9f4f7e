"""Chooses the id column of a table of items or users, by overlap with the log's ids and by name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin import Cells, InputError, Vocabulary
from nearkin_plugins.sources.tables import names, roles
from nearkin_plugins.sources.tables.input_table import Column, InputTable, as_text, brief

_SAMPLE = 5000  # of the log's ids
_NEARLY = 0.9

# How strongly a column's name suggests the id column, the strongest first.
_AS_IN_THE_LOG = 0
_USUAL = 1
_ANY_ID = 2
_NOTHING = 3


@dataclass(frozen=True)
class LogIds:
    """The name and the ids of the log's item or user column, as far as they are known."""

    column: str | None = None
    ids: Vocabulary | None = None
    role: str = "item"  # or "user"


@dataclass(frozen=True)
class _Candidate:
    position: int
    naming: int
    coverage: float  # the share of the log's sampled ids that the column has
    identifies: bool  # whether each id nearly always has just one row, or one title


def find_key(
    table: InputTable,
    columns: Sequence[Column],
    title: int | None,
    log: LogIds,
    warn: Callable[[str], None],
) -> int:
    """The position of the column that best covers the log's ids. Names break near ties."""
    usual = _usual(table, log.role) if table.headed else [0]
    namings = [_naming(name, n in usual, log.column) for n, name in enumerate(table.names)]
    candidates = _meeting(columns, namings, title, log.ids) if log.ids else []
    if log.ids and not candidates:  # so that a refusal can say how the ids differ
        in_any_form = _meeting(columns, namings, title, log.ids, bare=True)
        candidates = [candidate for candidate in in_any_form if candidate.coverage > 0.5]
    if not candidates:
        return _by_name(table, usual, namings, log.role)
    most = max(candidate.coverage for candidate in candidates)
    good = [candidate for candidate in candidates if candidate.coverage >= most / 2]
    good = [c for c in good if c.identifies or c.naming == _AS_IN_THE_LOG] or good
    fullest = max(good, key=lambda candidate: candidate.coverage)
    good = [candidate for candidate in good if candidate.coverage >= _NEARLY * fullest.coverage]
    key = min(good, key=lambda candidate: (candidate.naming, -candidate.coverage))
    rivals = [
        table.names[other.position]
        for other in good
        if other is not key
        and (other.coverage > key.coverage or other.naming == key.naming)
        and not columns[other.position].values.equals(columns[key.position].values)
    ]
    chosen = brief(table.names[key.position])
    if rivals and key.naming != _AS_IN_THE_LOG:
        warn(
            f"The {log.role}s' ids are taken from the column {chosen}, though {brief(rivals[0])} "
            f"also has the log's ids. If that is wrong, name the column with --{log.role}s-id."
        )
    elif key.naming == _NOTHING and usual and key.position != title:
        warn(
            f"The {log.role}s' ids are taken from the column {chosen}, since it has the log's ids "
            f"and {brief(table.names[usual[0]])} does not. If that is wrong, give --{log.role}s-id."
        )
    return key.position


def _usual(table: InputTable, role: str) -> list[int]:
    """The columns with a conventional name for the id of an item or a user."""
    if role == "user":
        found = names.candidates("user", table.names)
        user_ids = [n for n in found if names.is_identifier(table.names[n])]
        return user_ids or names.candidates("id", table.names) or found
    titles = names.candidates("title", table.names)
    found = [n for n in names.candidates("item", table.names) if n not in titles]
    bare_id = names.candidates("id", table.names)
    # Beside `id`, a column called `artist_id` or `isbn` is an attribute, and `book_id` is the key.
    item_ids = [n for n in found if names.plain(table.names[n]).endswith("id")]
    own_ids = [n for n in item_ids if names.plain(table.names[n]) != "artistid"]
    return own_ids or bare_id or item_ids or found or names.candidates("sku", table.names)


def _naming(name: str, is_usual: bool, in_log: str | None) -> int:
    if in_log and not in_log.isdecimal() and names.plain(name) == names.plain(in_log):
        return _AS_IN_THE_LOG
    if is_usual:
        return _USUAL
    return _ANY_ID if names.is_identifier(name) else _NOTHING


def _by_name(table: InputTable, usual: list[int], namings: list[int], role: str) -> int:
    if _AS_IN_THE_LOG in namings:
        return namings.index(_AS_IN_THE_LOG)
    if len(usual) > 1 and usual[0] != 0:
        raise roles.too_many(table, f"{role}s_id", usual)
    if not usual:
        raise InputError(
            f"{table.origin} has no column of {role} ids. {table.listing()} "
            f"Name one with --{role}s-id."
        )
    return usual[0]


def _meeting(
    columns: Sequence[Column],
    namings: list[int],
    title: int | None,
    ids: Vocabulary,
    *,
    bare: bool = False,
) -> list[_Candidate]:
    """The candidate columns that contain the log's `ids`.

    A column that is not named like an id must contain most of them. With `bare`, ids that differ
    only in form match, such as 731 and 00731.
    """
    wanted = ids.ids.take(np.arange(0, len(ids), len(ids) // _SAMPLE + 1))
    if bare:
        wanted = Cells.bare_ids(wanted)
        wanted = wanted.filter(pc.not_equal(wanted, ""))
        if not len(wanted):
            return []
    titles = None if title is None else columns[title].values

    def measured(positions: list[int]) -> list[_Candidate]:
        return [
            _Candidate(n, namings[n], *_measure(columns[n].values, wanted, titles, bare))
            for n in positions
        ]

    named = measured([n for n, naming in enumerate(namings) if naming != _NOTHING])
    found = [candidate for candidate in named if candidate.coverage > 0]
    least = 2 * max((c.coverage for c in found if c.identifies), default=0)
    if least < 1:
        others = measured([n for n, naming in enumerate(namings) if naming == _NOTHING])
        found += [c for c in others if c.identifies and c.coverage > max(least, 0.5)]
    return found


def _measure(
    values: pa.ChunkedArray, wanted: pa.Array, titles: pa.ChunkedArray | None, bare: bool
) -> tuple[float, bool]:
    """A column's `coverage` of the wanted ids and its `identifies` flag, as in `_Candidate`."""
    rows = np.arange(len(values))
    if pa.types.is_list(values.type) or pa.types.is_large_list(values.type):
        rows = np.asarray(pc.list_parent_indices(values))
        values = pc.list_flatten(values)
    if pa.types.is_nested(values.type):
        return 0, False
    text = pc.utf8_trim_whitespace(as_text(values))
    if pc.all(pc.match_substring_regex(text[:100], r"^(\d+[.,]0+)?$")).as_py():
        text = pc.replace_substring_regex(text, r"[.,]0+$", "")
    if bare:
        text = Cells.bare_ids(text)
    places = np.asarray(pc.index_in(text, wanted.cast(text.type)).fill_null(-1))
    rows = rows[places >= 0]
    places = places[places >= 0]
    found = len(np.unique(places))
    things = len(places)
    if things > found and titles is not None and not pa.types.is_nested(titles.type):
        own = zip(places.tolist(), titles.take(rows).to_pylist(), strict=True)
        things = len({(place, title) for place, title in own if title})
    return found / len(wanted), found >= _NEARLY * things
