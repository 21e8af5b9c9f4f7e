"""The roles of a log's columns (user, item, weight, time and so on), and the flags that name them.

This module finds the columns that the user named, and words the errors about a missing or ambiguous
column. `role_guessing.py` finds the others.
"""

import re
from collections.abc import Collection

from nearkin import InputError, ReadOptions
from nearkin_plugins.sources.tables import names
from nearkin_plugins.sources.tables.input_table import InputTable, brief

ROLES = ("user", "item", "weight", "time", "event", "event_id", "order", "basket")
CONTEXT_ROLES = "segment", "context"  # each may name several columns
SHOWN_VALUE = "shown value "  # starts the role of each column that --shown-value names
NONE = "none"  # as in `--time none`: the role has no column
# A cell of a user-item matrix: empty, a rating, or a tick.
MATRIX_CELL = r"(?i:|\d(\.\d+)?|10|true|false|yes|no|[ynx]|na)"


def named_by_options(table: InputTable, options: ReadOptions) -> dict[str, int]:
    """The positions of the columns that the options name, by role.

    The columns of context have the roles `context 1`, `context 2` and so on.
    """
    given = {role: getattr(options, role) for role in ROLES}
    found = {
        role: locate(table, name, role) for role, name in given.items() if name not in (None, NONE)
    }
    found |= _contexts(table, options)
    found |= _shown_columns(table, options)
    role_at: dict[int, str] = {}
    for role, position in found.items():
        if position in role_at:
            raise InputError(
                f"{flag(role_at[position])} and {flag(role)} name the same column of "
                f"{table.origin}. {table.describe_columns()} Give each its own."
            )
        role_at[position] = role
    return found


def require_needed(table: InputTable, options: ReadOptions, found: Collection[str]) -> None:
    """Raise an error unless there are users and items, and the columns that the options rely on."""
    # With `--event none`, the effects are meant for events that a server records later.
    effects_need_types = options.event_effect and options.event != NONE
    needed = {
        "user": True,
        "item": True,
        "weight": options.min_weight,
        "event": options.event_weight or options.goal or effects_need_types,
    }
    if missing := [role for role in needed if needed[role] and role not in found]:
        raise InputError(
            f"{table.origin} has no {' column and no '.join(missing)} column that is known by "
            f"its {'name' if table.has_header else 'place'}. {table.describe_columns()} "
            f"Name one with {' and one with '.join(map(flag, missing))}.{_matrix_hint(table)}"
        )


def wants_events(options: ReadOptions) -> bool:
    """Whether a log is being read. Items and users tables set `user` and `basket` to `none`."""
    return not (options.user == NONE and options.basket == NONE)


def wants_users(options: ReadOptions) -> bool:
    """Whether a users table is being read, for which `item` is `none` as well."""
    return not wants_events(options) and options.item == NONE


def is_context(role: str) -> bool:
    return role.startswith("context ")


def _contexts(table: InputTable, options: ReadOptions) -> dict[str, int]:
    """The context columns by role. An option that matches no column is split at its commas."""
    positions = []
    for role in CONTEXT_ROLES:
        for given in getattr(options, role) or ():
            is_whole = names.plain(given) in map(names.plain, table.names)
            parts = [given] if is_whole else [part.strip() for part in given.split(",")]
            positions += [locate(table, part, role) for part in parts if part != NONE]
    distinct = dict.fromkeys(positions)
    return {f"context {number}": position for number, position in enumerate(distinct, 1)}


def _shown_columns(table: InputTable, options: ReadOptions) -> dict[str, int]:
    """The columns of --shown and --shown-value, as the roles `shown` and `shown value NAME`."""
    given = {} if options.shown is None else {"shown": options.shown}
    given |= {SHOWN_VALUE + name: column for name, column in (options.shown_value or {}).items()}
    return {role: locate(table, column, role) for role, column in given.items()}


def locate(table: InputTable, given: str, role: str) -> int:
    """The position of the column that a user named, by its name or by its place from 1."""
    if given.isdecimal() and 1 <= int(given) <= len(table.names):
        return int(given) - 1
    if table.wrapper:
        given = given.removeprefix(f"{table.wrapper}.")
    for spell in (str, names.plain):  # exactly as given, then without case and punctuation
        matches = [n for n, name in enumerate(table.names) if spell(name) == spell(given)]
        if len(matches) > 1:
            raise ambiguity_error(table, role, matches)
        if matches:
            return matches[0]
    remedy = f"Give {flag(role)} a name, or a position from 1 to {len(table.names)}."
    if role in CONTEXT_ROLES:
        remedy += " If only recorded events have this context, add an empty column of its name."
    raise InputError(
        f"{table.origin} has no column {brief(given)}. {table.describe_columns()} {remedy}"
    )


def ambiguity_error(table: InputTable, role: str, positions: list[int]) -> InputError:
    rivals = " or ".join(f"{brief(table.names[n])} (column {n + 1})" for n in positions)
    is_needed = role in ("user", "item", "items_id", "users_id")
    optional = "" if is_needed else f", or give {flag(role)} {NONE}"
    return InputError(
        f"The {role.replace('_', ' ')} column of {table.origin} could be {rivals}. "
        f"{table.describe_columns()} Name one with {flag(role)}{optional}."
    )


def flag(role: str) -> str:
    if role.startswith(SHOWN_VALUE):
        return "--shown-value"
    return "--context" if is_context(role) else "--" + role.replace("_", "-")


def _matrix_hint(table: InputTable) -> str:
    """A hint to give --format matrix if the table looks like a user-item matrix, or else ""."""
    if not table.has_header or len(table.names) <= 3:
        return ""
    cells = [cell for row in table.sample for cell in row[1:]]
    are_ratings = sum(bool(re.fullmatch(MATRIX_CELL, cell)) for cell in cells) > 0.9 * len(cells)
    are_counts = all(cell.isdecimal() for cell in cells if cell)
    is_sparse = cells.count("0") > len(cells) / 3
    if are_ratings or (are_counts and is_sparse):
        return " If it has a column for each item, give --format matrix."
    return ""
