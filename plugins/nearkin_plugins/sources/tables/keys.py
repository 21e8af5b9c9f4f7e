"""Chooses the id column of a table of items or users, by overlap with the log's ids and by name.

Such a table often has several columns that could be its key, such as `id`, `sku` and `isbn`. The
right one holds the ids that the log of events uses. `items.py` calls `find_key` unless the user
named the column.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin import Cells, InputError, Vocabulary
from nearkin_plugins.sources.tables import names, roles
from nearkin_plugins.sources.tables.arrays import as_text
from nearkin_plugins.sources.tables.ids import EMPTY_OR_WHOLE_FLOAT
from nearkin_plugins.sources.tables.input_table import Column, InputTable, brief

_SAMPLED_IDS = 5000  # of the log
_NEARLY_ALL = 0.9  # a share: of the best coverage for a near tie, and of the ids for `is_unique`


class _Naming(IntEnum):
    """How strongly a column's name suggests the id column, the strongest first."""

    AS_IN_THE_LOG = 0
    USUAL = 1  # such as `item_id`
    ANY_ID = 2  # such as `isbn`
    UNRELATED = 3


@dataclass(frozen=True)
class LogIds:
    """The name and the ids of the log's item or user column, as far as they are known."""

    column: str | None = None
    ids: Vocabulary | None = None
    role: str = "item"  # or "user"


@dataclass(frozen=True)
class _Candidate:
    position: int
    naming: _Naming
    coverage: float  # the share of the log's sampled ids that the column has
    is_unique: bool  # whether each id nearly always has just one row, or one title


def find_key(
    table: InputTable,
    columns: Sequence[Column],
    title: int | None,
    log: LogIds,
    warn: Callable[[str], None],
) -> int:
    """The position of the column that best covers the log's ids. Names break near ties."""
    usual = _usual(table, log.role) if table.has_header else [0]
    namings = [_naming(name, n in usual, log.column) for n, name in enumerate(table.names)]
    candidates = _overlapping(columns, namings, title, log.ids) if log.ids else []
    if log.ids and not candidates:  # so that a later error can say how the ids differ
        in_any_form = _overlapping(columns, namings, title, log.ids, bare=True)
        candidates = [candidate for candidate in in_any_form if candidate.coverage > 0.5]
    if not candidates:
        return _by_name(table, usual, namings, log.role)

    shortlist = _shortlist(candidates)
    key = min(shortlist, key=lambda candidate: (candidate.naming, -candidate.coverage))
    rivals = [table.names[other.position] for other in shortlist if _is_rival(other, key, columns)]
    chosen = brief(table.names[key.position])
    if rivals and key.naming != _Naming.AS_IN_THE_LOG:
        warn(
            f"The {log.role}s' ids are taken from the column {chosen}, though {brief(rivals[0])} "
            f"also has the log's ids. If that is wrong, name the column with --{log.role}s-id."
        )
    elif key.naming == _Naming.UNRELATED and usual and key.position != title:
        warn(
            f"The {log.role}s' ids are taken from the column {chosen}, since it has the log's ids "
            f"and {brief(table.names[usual[0]])} does not. If that is wrong, give --{log.role}s-id."
        )
    return key.position


def _shortlist(candidates: list[_Candidate]) -> list[_Candidate]:
    """The candidates that cover the log about equally well, preferring those with unique ids."""
    best_coverage = max(candidate.coverage for candidate in candidates)
    plausible = [candidate for candidate in candidates if candidate.coverage >= best_coverage / 2]
    preferred = [
        candidate
        for candidate in plausible
        if candidate.is_unique or candidate.naming == _Naming.AS_IN_THE_LOG
    ]
    finalists = preferred or plausible
    enough = _NEARLY_ALL * max(candidate.coverage for candidate in finalists)
    return [candidate for candidate in finalists if candidate.coverage >= enough]


def _is_rival(other: _Candidate, key: _Candidate, columns: Sequence[Column]) -> bool:
    """Whether `other` has as good a claim as the chosen `key`, and would give different ids."""
    if other is key or (other.coverage <= key.coverage and other.naming != key.naming):
        return False
    return not columns[other.position].values.equals(columns[key.position].values)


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


def _naming(name: str, is_usual: bool, in_log: str | None) -> _Naming:
    if in_log and not in_log.isdecimal() and names.plain(name) == names.plain(in_log):
        return _Naming.AS_IN_THE_LOG
    if is_usual:
        return _Naming.USUAL
    return _Naming.ANY_ID if names.is_identifier(name) else _Naming.UNRELATED


def _by_name(table: InputTable, usual: list[int], namings: list[_Naming], role: str) -> int:
    """The id column by its name alone, where no column has the log's ids."""
    if _Naming.AS_IN_THE_LOG in namings:
        return namings.index(_Naming.AS_IN_THE_LOG)
    if len(usual) > 1 and usual[0] != 0:
        raise roles.ambiguity_error(table, f"{role}s_id", usual)
    if not usual:
        raise InputError(
            f"{table.origin} has no column of {role} ids. {table.describe_columns()} "
            f"Name one with --{role}s-id."
        )
    return usual[0]


def _overlapping(
    columns: Sequence[Column],
    namings: list[_Naming],
    title: int | None,
    ids: Vocabulary,
    *,
    bare: bool = False,
) -> list[_Candidate]:
    """The candidate columns that contain the log's `ids`.

    A column that is not named like an id must contain most of them. With `bare`, ids that differ
    only in form match, such as 731 and 00731.
    """
    wanted = ids.ids.take(np.arange(0, len(ids), len(ids) // _SAMPLED_IDS + 1))
    if bare:
        wanted = Cells.bare_ids(wanted)
        wanted = wanted.filter(pc.not_equal(wanted, ""))
        if not len(wanted):
            return []
    titles = None if title is None else columns[title].values

    def measured(position: int) -> _Candidate:
        coverage, is_unique = _measure(columns[position].values, wanted, titles, bare)
        return _Candidate(position, namings[position], coverage, is_unique)

    named = [measured(n) for n, naming in enumerate(namings) if naming != _Naming.UNRELATED]
    found = [candidate for candidate in named if candidate.coverage > 0]
    best_named = max((candidate.coverage for candidate in found if candidate.is_unique), default=0)
    to_beat = max(2 * best_named, 0.5)  # another column must be far better than the named ones
    if to_beat < 1:
        others = [measured(n) for n, naming in enumerate(namings) if naming == _Naming.UNRELATED]
        found += [other for other in others if other.is_unique and other.coverage > to_beat]
    return found


def _measure(
    values: pa.ChunkedArray, wanted: pa.Array, titles: pa.ChunkedArray | None, bare: bool
) -> tuple[float, bool]:
    """A column's `coverage` of the wanted ids and its `is_unique` flag, as in `_Candidate`."""
    rows = np.arange(len(values))
    if pa.types.is_list(values.type) or pa.types.is_large_list(values.type):
        rows = np.asarray(pc.list_parent_indices(values))
        values = pc.list_flatten(values)
    if pa.types.is_nested(values.type):
        return 0, False
    text = _as_id_texts(values)
    if bare:
        text = Cells.bare_ids(text)
    id_codes = np.asarray(pc.index_in(text, wanted.cast(text.type)).fill_null(-1))
    rows = rows[id_codes >= 0]
    id_codes = id_codes[id_codes >= 0]
    n_ids = len(np.unique(id_codes))
    n_items = len(id_codes)
    if n_items > n_ids and titles is not None and not pa.types.is_nested(titles.type):
        # Rows with the same id and the same title describe one item.
        pairs = zip(id_codes.tolist(), titles.take(rows).to_pylist(), strict=True)
        n_items = len({(code, title) for code, title in pairs if title})
    return n_ids / len(wanted), n_ids >= _NEARLY_ALL * n_items


def _as_id_texts(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """The cells as trimmed text. If the first are all whole floats, 17.0 becomes 17."""
    text = pc.utf8_trim_whitespace(as_text(values))
    if pc.all(pc.match_substring_regex(text[:100], EMPTY_OR_WHOLE_FLOAT)).as_py():
        return pc.replace_substring_regex(text, r"[.,]0+$", "")
    return text
