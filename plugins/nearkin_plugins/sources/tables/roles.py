"""Assigns roles (user, item, weight, time and so on) to the columns of a log.

The user's options come first. Other roles are guessed from column names, or from positions if there
is no header, and from sampled values.
"""

import re
from collections.abc import Callable, Collection

from nearkin import InputError, ReadOptions
from nearkin_plugins.sources.tables import evidence, names, statuses
from nearkin_plugins.sources.tables.input_table import InputTable, brief

ROLES = ("user", "item", "weight", "time", "event", "event_id", "order", "basket")
CONTEXT_ROLES = "segment", "context"  # each may name several columns
SHOWN_VALUE = "shown value "
NONE = "none"
MARK = r"(?i:|\d(\.\d+)?|10|true|false|yes|no|[ynx]|na)"  # a cell of a matrix

_GUESSED = ("user", "item", "weight", "time", "event", "event_id", "label")
_TIME_LIKE = re.compile(r"\d{9,}(\.\d*)?|\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4}.*")


def assign(table: InputTable, options: ReadOptions, warn: Callable[[str], None]) -> dict[str, int]:
    """The position of each role's column. Only user and item are always there.

    Where there is no user column, the basket's has both roles. The columns of context have the
    roles `context 1`, `context 2` and so on.
    """
    given = {role: name for role in ROLES if (name := getattr(options, role)) is not None}
    found = {role: locate(table, name, role) for role, name in given.items() if name != NONE}
    contexts = _contexts(table, options)
    found |= contexts | _shown_columns(table, options)
    for role, position in found.items():
        other = next(r for r in found if found[r] == position)
        if other != role:
            raise InputError(
                f"{flag(other)} and {flag(role)} name the same column of {table.origin}. "
                f"{table.listing()} Give each its own."
            )

    def free(left_out: Collection[str]) -> list[str]:
        return [
            "" if n in found.values() or c in left_out else c for n, c in enumerate(table.names)
        ]

    open_roles = [role for role in _GUESSED if role not in given]
    guess = _by_name if table.headed else _by_order
    baskets = [] if "basket" in given else _baskets(table, free(table.partial))
    basket = found.get("basket", next(iter(baskets), None))
    lines = [] if "item" in given else _line_numbers(table, basket, warn)
    misleading = [*(table.names[n] for n in lines), *_parts_of_times(table), *_blank_items(table)]
    found |= guess(table, open_roles, free([*table.partitions, *misleading]))
    if lines and (goods := evidence.goods_column(table, lines[0])) is not None:
        found.setdefault("item", goods)
    if table.partitions:  # a file's own times are finer than the date of its folder
        found |= _by_name(table, [r for r in open_roles if r not in found], free(table.partial))
    if len(baskets) == 1:
        found["basket"] = baskets[0]
    elif baskets and "user" not in found:
        raise _no_user(table, baskets)
    elif baskets:
        warn(f"No baskets were read. {too_many(table, 'basket', baskets)}")
    if "basket" in found:
        found.setdefault("user", found["basket"])
    _add_by_evidence(table, options, found, free)
    _require_needed(table, options, found)
    return {role: found[role] for role in dict.fromkeys([*ROLES, *found]) if role in found}


def _no_user(table: InputTable, baskets: list[int]) -> InputError:
    orders = " or ".join(brief(table.names[n]) for n in baskets)
    return InputError(
        f"{table.origin} has no user column that is known by its name. {table.listing()} "
        f"Name one with --user. Failing any, {orders} can stand for the user."
    )


def _require_needed(table: InputTable, options: ReadOptions, found: Collection[str]) -> None:
    effects_need_types = options.event_effect and options.event != NONE  # else for recorded events
    needed = {
        "user": True,
        "item": True,
        "weight": options.min_weight,
        "event": options.event_weight or options.goal or effects_need_types,
    }
    if missing := [role for role in needed if needed[role] and role not in found]:
        raise InputError(
            f"{table.origin} has no {' column and no '.join(missing)} column that is known by "
            f"its {'name' if table.headed else 'place'}. {table.listing()} "
            f"Name one with {' and one with '.join(map(flag, missing))}.{_as_matrix(table)}"
        )


def _add_by_evidence(
    table: InputTable,
    options: ReadOptions,
    found: dict[str, int],
    free: Callable[[Collection[str]], list[str]],
) -> None:
    """Add the types, the times of day and the statuses, from the columns that are left."""
    if options.event is None and table.headed:
        by_name = found.pop("event", None)
        types = evidence.types_column(table, free(table.partial), by_name)
        found |= {} if types is None else {"event": types}
    if "time" in found:
        clock = evidence.clock_column(table, free(table.partial), found["time"])
        found |= {} if clock is None else {"clock": clock}
    found |= _statuses(table, options, free(table.partial))


def _baskets(table: InputTable, free: list[str]) -> list[int]:
    return names.candidates("basket", free) or evidence.order_names(table, free)


def _line_numbers(table: InputTable, basket: int | None, warn: Callable[[str], None]) -> list[int]:
    """The columns that are named as the item, and number the lines of orders."""
    named = names.candidates("item", table.names)
    found = [position for position in named if evidence.numbers_lines(table, position, basket)]
    for position in found:
        warn(
            f"The column {brief(table.names[position])} numbers the lines of orders, so it is "
            "not the item. If it is, name it with --item."
        )
    return found


def _blank_items(table: InputTable) -> list[str]:
    """The item columns that are under half as full as a column with a less certain item name.

    A shop that sets few SKUs still exports the SKU column, beside a column of product names.
    """
    named = names.candidates("item", table.names)
    others = ["" if n in named else name for n, name in enumerate(table.names)]
    fullest = max((len(table.firsts(n)) for n in names.candidates("item", others)), default=0)
    return [table.names[n] for n in named if len(table.firsts(n)) < fullest / 2]


def _parts_of_times(table: InputTable) -> list[str]:
    """The columns that hold only part of a time: a time of day by a date, a date by a timestamp."""
    times = [table.names[n] for n in names.candidates("time", table.names)]
    clocks = [name for name in times if evidence.holds_clocks(table, table.names.index(name))]
    others = [name for name in table.names if name not in clocks]
    plains = set(map(names.plain, times))
    dates = [
        n
        for n in times
        if re.sub("date$", "timestamp", names.plain(n)) in plains - {names.plain(n)}
    ]
    return dates + (clocks if names.candidates("time", others) else [])


def _statuses(table: InputTable, options: ReadOptions, free: list[str]) -> dict[str, int]:
    """The status and cancellation columns by role. Payment and delivery may each have a status."""
    if options.status is not None:
        return {} if options.status == NONE else {"status": locate(table, options.status, "status")}
    positions = names.candidates("status", free) or statuses.columns_by_values(table, free)
    found = {f"status {n}" if n > 1 else "status": own for n, own in enumerate(positions, 1)}
    return found | dict(zip(["cancelled"], names.candidates("cancelled", free), strict=False))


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
    """The column of shown lists, and those of their values, as the roles `shown value NAME`."""
    given = {} if options.shown is None else {"shown": options.shown}
    given |= {SHOWN_VALUE + name: column for name, column in (options.shown_value or {}).items()}
    return {role: locate(table, column, role) for role, column in given.items()}


def locate(table: InputTable, given: str, role: str) -> int:
    """The position of the column that a user named, by its name or by its place from 1."""
    if given.isdecimal() and 1 <= int(given) <= len(table.names):
        return int(given) - 1
    if table.wrapper:
        given = given.removeprefix(f"{table.wrapper}.")
    for spell in (str, names.plain):
        matches = [n for n, name in enumerate(table.names) if spell(name) == spell(given)]
        if len(matches) > 1:
            raise too_many(table, role, matches)
        if matches:
            return matches[0]
    remedy = f"Give {flag(role)} a name, or a position from 1 to {len(table.names)}."
    if role in CONTEXT_ROLES:
        remedy += " If only recorded events have this context, add an empty column of its name."
    raise InputError(f"{table.origin} has no column {brief(given)}. {table.listing()} {remedy}")


def too_many(table: InputTable, role: str, positions: list[int]) -> InputError:
    rivals = " or ".join(f"{brief(table.names[n])} (column {n + 1})" for n in positions)
    is_needed = role in ("user", "item", "items_id", "users_id")
    optional = "" if is_needed else f", or give {flag(role)} {NONE}"
    return InputError(
        f"The {role.replace('_', ' ')} column of {table.origin} could be {rivals}. "
        f"{table.listing()} Name one with {flag(role)}{optional}."
    )


def flag(role: str) -> str:
    if role.startswith(SHOWN_VALUE):
        return "--shown-value"
    return "--context" if is_context(role) else "--" + role.replace("_", "-")


def _as_matrix(table: InputTable) -> str:
    """A hint to give --format matrix if the table looks like a user-item matrix, or else ""."""
    cells = [cell for row in table.sample for cell in row[1:]]
    marks = sum(bool(re.fullmatch(MARK, cell)) for cell in cells)
    is_sparse = all(c.isdecimal() for c in cells if c) and cells.count("0") > len(cells) / 3
    fits = table.headed and len(table.names) > 3 and (marks > 0.9 * len(cells) or is_sparse)
    return " If it has a column for each item, give --format matrix." * fits


def _by_name(table: InputTable, roles: list[str], free: list[str]) -> dict[str, int]:
    matches = {role: names.candidates(role, free) for role in roles}
    # Beside a user or an item column, `source` and `target` mean something else.
    if not (matches.get("user") or matches.get("item")):
        ends = {"user": "source", "item": "target"}
        if all(names.candidates(end, table.names) for end in ends.values()):
            matches |= {role: names.candidates(ends[role], free) for role in ends if role in roles}
    for role, positions in matches.items():
        if len(positions) > 1 and role != "label":
            raise too_many(table, role, positions)
    return {role: positions[0] for role, positions in matches.items() if len(positions) == 1}


def _by_order(table: InputTable, roles: list[str], free: list[str]) -> dict[str, int]:
    """Assign roles by position in a table without a header: user, item, weight, time.

    The time moves to a column that looks like dates. Nothing is assumed of a table with more than
    four columns.
    """
    columns = {
        n: [row[n] for row in table.sample if row[n]]
        for n in range(len(free) - len(table.partitions))
    }
    filled = [n for n, cells in columns.items() if cells or not table.sample]
    if max(filled, default=0) >= 4:
        return {}
    order = ["user", "item", "weight", "time"]
    dated = [n for n in filled if evidence.holds_dates(table, n)]
    if columns.get(2) and all(_TIME_LIKE.fullmatch(cell) for cell in columns[2]):
        order[2:] = "time", "weight"
    elif dated:
        order.insert(dated[0], order.pop())
    after_time = order.index("time") + 1
    if evidence.holds_clocks(table, after_time):
        order.insert(after_time, "clock")
    return {role: n for n, role in enumerate(order) if role in roles and n in filled and free[n]}
