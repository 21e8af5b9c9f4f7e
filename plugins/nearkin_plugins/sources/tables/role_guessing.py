"""Guesses the roles of a log's columns that the user did not name.

Column names decide, or positions if there is no header. Sampled values then correct the names that
mislead, such as an `Item #` that only numbers the lines of an order.
"""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from nearkin import InputError, ReadOptions
from nearkin_plugins.sources.tables import evidence, names, roles, statuses
from nearkin_plugins.sources.tables.input_table import InputTable, brief

_GUESSED_ROLES = ("user", "item", "weight", "time", "event", "event_id", "label")
_ROLES_BY_POSITION = ("user", "item", "weight", "time")  # in a table without a header
# Unix time, or a date in digits.
_TIME_LIKE = re.compile(r"\d{9,}(\.\d*)?|\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4}.*")


def assign(table: InputTable, options: ReadOptions, warn: Callable[[str], None]) -> dict[str, int]:
    """The position of each role's column. Only user and item are always there, and come first.

    Where there is no user column, the basket's has both roles.
    """
    found = roles.named_by_options(table, options)
    _Guesser(table, options, found, warn).add_guesses()
    roles.require_needed(table, options, found)
    in_order = {role: found[role] for role in roles.ROLES if role in found}
    return in_order | found


@dataclass
class _Guesser:
    table: InputTable
    options: ReadOptions
    found: dict[str, int]  # the position of each role's column, so far
    warn: Callable[[str], None]

    def add_guesses(self) -> None:
        baskets = self._basket_candidates()
        self._add_main_roles(basket=self.found.get("basket", baskets[0] if baskets else None))
        self._add_basket(baskets)
        self._add_event_types()
        self._add_clock()
        self._add_statuses()

    def _free_names(self, left_out: Collection[str] | None = None) -> list[str]:
        """The column names, with "" for each column that has a role or is `left_out`.

        By default, the columns that some of the table's files lack are left out.
        """
        if left_out is None:
            left_out = self.table.partial
        unassigned = self.table.names_except(self.found.values())
        return ["" if name in left_out else name for name in unassigned]

    def _basket_candidates(self) -> list[int]:
        if self.options.basket is not None:
            return []
        free = self._free_names()
        return names.candidates("basket", free) or evidence.order_names(self.table, free)

    def _add_main_roles(self, basket: int | None) -> None:
        table = self.table
        open_roles = [role for role in _GUESSED_ROLES if getattr(self.options, role, None) is None]
        line_numbers = self._line_number_columns(basket) if self.options.item is None else []
        misleading = [table.names[position] for position in line_numbers]
        misleading += _parts_of_times(table) + _mostly_empty_item_columns(table)
        guess = _by_name if table.has_header else _by_position
        self.found |= guess(table, open_roles, self._free_names([*table.partitions, *misleading]))
        if line_numbers:
            product = evidence.product_column(table, line_numbers[0])
            if product is not None:
                self.found.setdefault("item", product)
        if table.partitions:  # last, since a file's own times are finer than its folder's date
            still_open = [role for role in open_roles if role not in self.found]
            self.found |= _by_name(table, still_open, self._free_names())

    def _line_number_columns(self, basket: int | None) -> list[int]:
        """The columns that are named like the item, but number the lines of orders."""
        named = names.candidates("item", self.table.names)
        found = [n for n in named if evidence.holds_line_numbers(self.table, n, basket)]
        for position in found:
            self.warn(
                f"The column {brief(self.table.names[position])} numbers the lines of orders, so "
                "it is not the item. If it is, name it with --item."
            )
        return found

    def _add_basket(self, candidates: list[int]) -> None:
        if len(candidates) == 1:
            self.found["basket"] = candidates[0]
        elif candidates and "user" not in self.found:
            raise _no_user(self.table, candidates)
        elif candidates:
            self.warn(
                f"No baskets were read. {roles.ambiguity_error(self.table, 'basket', candidates)}"
            )
        if "basket" in self.found:
            self.found.setdefault("user", self.found["basket"])

    def _add_event_types(self) -> None:
        if self.options.event is None and self.table.has_header:
            by_name = self.found.pop("event", None)
            position = evidence.types_column(self.table, self._free_names(), by_name)
            if position is not None:
                self.found["event"] = position

    def _add_clock(self) -> None:
        """Add the column of times of day, if the time column has only dates."""
        if "time" in self.found:
            position = evidence.clock_column(self.table, self._free_names(), self.found["time"])
            if position is not None:
                self.found["clock"] = position

    def _add_statuses(self) -> None:
        """Add the status and cancellation columns. Payment and delivery may each have a status."""
        named = self.options.status
        if named is not None:
            if named != roles.NONE:
                self.found["status"] = roles.locate(self.table, named, "status")
            return
        free = self._free_names()
        positions = names.candidates("status", free) or statuses.columns_by_values(self.table, free)
        for number, position in enumerate(positions, 1):
            self.found["status" if number == 1 else f"status {number}"] = position
        if cancelled := names.candidates("cancelled", free):
            self.found["cancelled"] = cancelled[0]


def _by_name(table: InputTable, open_roles: list[str], free: list[str]) -> dict[str, int]:
    matches = {role: names.candidates(role, free) for role in open_roles}
    # An edge list has `source` and `target`. Beside a user or an item, they mean something else.
    if not (matches.get("user") or matches.get("item")) and _has_source_and_target(table):
        for role, edge_end in {"user": "source", "item": "target"}.items():
            if role in open_roles:
                matches[role] = names.candidates(edge_end, free)
    for role, positions in matches.items():
        if len(positions) > 1 and role != "label":
            raise roles.ambiguity_error(table, role, positions)
    return {role: positions[0] for role, positions in matches.items() if len(positions) == 1}


def _has_source_and_target(table: InputTable) -> bool:
    return all(names.candidates(edge_end, table.names) for edge_end in ("source", "target"))


def _by_position(table: InputTable, open_roles: list[str], free: list[str]) -> dict[str, int]:
    """Assign roles in a table without a header: user, item, weight, time.

    The time moves to a column that looks like dates. Nothing is assumed of a wider table.
    """
    width = len(free) - len(table.partitions)
    filled = [n for n in range(width) if table.sampled_cells(n) or not table.sample]
    if max(filled, default=0) >= len(_ROLES_BY_POSITION):
        return {}
    order = list(_ROLES_BY_POSITION)
    third_column = table.sampled_cells(2) if width > 2 else []
    dated = [n for n in filled if evidence.holds_dates(table, n)]
    if third_column and all(map(_TIME_LIKE.fullmatch, third_column)):
        order = ["user", "item", "time", "weight"]
    elif dated:
        order.remove("time")
        order.insert(dated[0], "time")
    after_time = order.index("time") + 1
    if evidence.holds_clocks(table, after_time):
        order.insert(after_time, "clock")
    return {
        role: n for n, role in enumerate(order) if role in open_roles and n in filled and free[n]
    }


def _mostly_empty_item_columns(table: InputTable) -> list[str]:
    """The item columns that are under half as full as a column with a less certain item name.

    A shop that sets few SKUs still exports the SKU column, beside a column of product names.
    """
    best_named = names.candidates("item", table.names)
    next_best = names.candidates("item", table.names_except(best_named))
    fullest = max((len(table.sampled_cells(n)) for n in next_best), default=0)
    return [table.names[n] for n in best_named if len(table.sampled_cells(n)) < fullest / 2]


def _parts_of_times(table: InputTable) -> list[str]:
    """The columns with only part of a time: a date beside a timestamp, a clock beside a date."""
    times = [table.names[n] for n in names.candidates("time", table.names)]
    plain_names = set(map(names.plain, times))

    def has_finer_namesake(name: str) -> bool:  # as `event_date` has in `event_timestamp`
        plain = names.plain(name)
        return plain.endswith("date") and f"{plain.removesuffix('date')}timestamp" in plain_names

    dates = list(filter(has_finer_namesake, times))
    clocks = [name for name in times if evidence.holds_clocks(table, table.names.index(name))]
    others = [name for name in table.names if name not in clocks]
    return dates + clocks if names.candidates("time", others) else dates


def _no_user(table: InputTable, baskets: list[int]) -> InputError:
    orders = " or ".join(brief(table.names[n]) for n in baskets)
    return InputError(
        f"{table.origin} has no user column that is known by its name. {table.describe_columns()} "
        f"Name one with --user. Failing any, {orders} can stand for the user."
    )
