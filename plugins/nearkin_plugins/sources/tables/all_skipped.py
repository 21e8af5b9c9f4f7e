"""Builds the error for a log whose rows were all skipped, with the reasons and a remedy.

`events.py` raises it when no event is left. `positions` has the column of each role, such as
"user", and `row_filter` has counted the skipped rows by reason.
"""

import shlex

from nearkin import InputError
from nearkin_plugins.sources.tables import names, statuses
from nearkin_plugins.sources.tables.input_table import InputTable
from nearkin_plugins.sources.tables.row_filter import RowFilter

_ROLE_BY_REASON = {"no user": "user", "no item": "item", "no time": "time"}
_REMEDY_BY_REASON = {
    "no user": "Name the column of the users with --user.",
    "no item": "Name the column of the items with --item.",
    "no time": "Name another column with --time, or give --time none.",
    "no order": "Name another column with --order, or leave that flag out.",
    "no weight": "To count each row once, give --weight none.",
    "zero weight": "To count each row once, give --weight none.",
    statuses.REASON: "To keep them, give --status none.",
}


def error(table: InputTable, positions: dict[str, int], row_filter: RowFilter) -> InputError:
    reasons = "; ".join(f"{reason}: {count:,}" for reason, count in row_filter.skipped.items())
    remedy = _remedy(table, positions, row_filter)
    return InputError(
        f"Every row of {table.origin} was skipped ({reasons}). {table.describe_columns()} {remedy}"
    )


def _remedy(table: InputTable, positions: dict[str, int], row_filter: RowFilter) -> str:
    """The remedy for the reason that skipped the most rows."""
    reason = max(row_filter.skipped, key=row_filter.skipped.__getitem__)
    role = _ROLE_BY_REASON.get(reason)
    if role is not None:
        other = _filled_column(table, role, positions)
        if other is not None:
            flag = f"--{role} {shlex.quote(other)}"
            return f"The column {other} is filled. If it holds the {role}s, give {flag}."
    if row_filter.anonymous is not None and row_filter.anonymous.any():
        return "To count each basket as a user, give --user none."
    return _REMEDY_BY_REASON.get(reason, "Check the columns and the options for weights.")


def _filled_column(table: InputTable, role: str, positions: dict[str, int]) -> str | None:
    """An unused column that has values, and whose name suits the role."""
    empty = [position for position in range(len(table.names)) if not table.sampled_cells(position)]
    found = names.candidates(role, table.names_except([*positions.values(), *empty]))
    return table.names[found[0]] if found else None
