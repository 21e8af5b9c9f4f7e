"""Converts a table's rows to an event log, counting the rows that are skipped and why.

`read_events` is the way from any source's table to a log. It gives each column a role, such as user
or time, parses the cells, and skips the rows that are no likes or lack a value. Dislikes and
returns (`marks`) and baskets without a user (`anonymous`) are kept beside the log.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from nearkin import (
    InputError,
    Interactions,
    Mask,
    Reading,
    ReadOptions,
    Rows,
)
from nearkin_plugins.sources.tables import (
    all_skipped,
    ids,
    role_guessing,
    shapes,
    statuses,
    weighing,
)
from nearkin_plugins.sources.tables.baskets import Baskets
from nearkin_plugins.sources.tables.event_values import EventParser
from nearkin_plugins.sources.tables.input_table import Column, InputTable
from nearkin_plugins.sources.tables.row_filter import RowFilter

_BINARY_LABEL = r"(?i)[01](\.0+)?|true|false"
_NEGATIVE_LABEL = "(?i)0.*|false"


def read_events(table: InputTable, options: ReadOptions) -> Reading:
    """Find the columns, read their values, and leave out the rows that are not events."""
    warnings: list[str] = []
    positions = role_guessing.assign(table, options, warnings.append)
    point_is_decimal = table.point_is_decimal(options.decimal)
    columns = _read_columns(table, positions, options, point_is_decimal)

    row_filter = RowFilter(np.ones(len(columns["user"].values), bool))
    parser = EventParser(columns, row_filter, options, point_is_decimal, warnings.append)
    log, baskets = parser.parse()
    non_edges = _skip_non_edges(columns, row_filter)
    log, effects = weighing.weighed(log, columns, row_filter, options)
    row_filter.skip(statuses.REASON, statuses.void_rows(columns, baskets))
    _skip_rows_without_moment(log, row_filter)
    if not row_filter.kept.any():
        raise all_skipped.error(table, positions, row_filter)
    log = weighing.with_types(log, row_filter, table.origin)

    unused = _unused_columns(table, used={positions[role] for role in columns})
    if options.status is None:
        warnings += statuses.warnings_about_unused(table, unused)
    elif "status" in columns:
        warnings += statuses.warnings_about_named(columns["status"])
    events = replace(
        _select(log, row_filter.kept),
        anonymous=_anonymous(log, baskets, row_filter),
        marks=_negative_feedback(log, effects, row_filter),
    )
    return Reading(
        _with_isolated_nodes(events, table),
        table.origin,
        columns={role: column.name for role, column in columns.items()},
        skipped=row_filter.skipped,
        non_edges=None if non_edges is None else _select(_unweighted(log), non_edges),
        unused=list(unused),
        warnings=warnings,
        baskets=baskets.names if baskets and "basket" in columns else None,
        samples={name: _sample_column(table, position) for name, position in unused.items()},
    )


def _read_columns(
    table: InputTable, positions: dict[str, int], options: ReadOptions, point_is_decimal: bool
) -> dict[str, Column]:
    """Each role's column. A cell with a list of items becomes a row for each item."""
    may_be_numeric = {"weight": point_is_decimal, "time": options.time_format is None}
    wanted = {position: may_be_numeric.get(role, False) for role, position in positions.items()}
    columns = shapes.unnested(table, table.read(wanted))
    if not len(columns[0].values):
        raise InputError(f"{table.origin} has no rows. Check the export that made it.")
    by_position = dict(zip(wanted, columns, strict=True))
    return {role: by_position[position] for role, position in positions.items()}


def _skip_rows_without_moment(log: Interactions, row_filter: RowFilter) -> None:
    if log.time is not None:
        row_filter.skip("no time", np.isnan(log.time))
    if log.order is not None:
        row_filter.skip("no order", np.isnan(log.order))


def _unused_columns(table: InputTable, used: set[int]) -> dict[str, int]:
    """The positions of the columns that have no role, by name."""
    return {name: position for position, name in enumerate(table.names_except(used)) if name}


def _sample_column(table: InputTable, position: int) -> list[str]:
    return [row[position] for row in table.sample if position < len(row)]


def _skip_non_edges(columns: dict[str, Column], row_filter: RowFilter) -> Mask | None:
    """Skip and return the rows labelled 0: the negative pairs of a link prediction data set.

    A label column with anything but 0 and 1 is removed from `columns`.
    """
    label = columns.get("label")
    if label is None or label.is_nested:
        columns.pop("label", None)
        return None
    cells = row_filter.blank(label).cells()
    if not cells.filled.any() or not cells.matching(_BINARY_LABEL).all():
        del columns["label"]
        return None
    row_filter.skip("no label", ~cells.filled[cells.rows])
    negatives = row_filter.skip("label 0", cells.matching(_NEGATIVE_LABEL)[cells.rows])
    return negatives if negatives.any() else None


def _negative_feedback(
    log: Interactions, effects: Rows, row_filter: RowFilter
) -> Interactions | None:
    """The rows whose effect is not `LIKE`, such as dislikes and returns, as a separate log.

    A row without a time or an order is kept, and gets the log's latest.
    """
    if not effects.any():
        return None
    marks = replace(log, effect=effects).select(effects > 0)
    for of_marks, of_log in zip(marks.moments, log.moments, strict=True):
        of_marks[np.isnan(of_marks)] = np.nanmax(of_log)
    kept_users, _ = log.users.compact(log.user[row_filter.kept])
    kept_items, _ = log.items.compact(log.item[row_filter.kept])
    users, user = ids.without_decimals(marks.users, marks.user, judged_by=kept_users)
    items, item = ids.without_decimals(marks.items, marks.item, judged_by=kept_items)
    ones = np.ones(len(marks), np.float32)
    return replace(marks, users=users, items=items, user=user, item=item, weight=ones)


def _unweighted(log: Interactions) -> Interactions:
    return Interactions(log.users, log.items, log.user, log.item, np.ones(len(log), np.float32))


def _select(log: Interactions, rows: Mask) -> Interactions:
    """The log of these rows, with normalized ids."""
    if not rows.all():
        log = log.select(rows)
    users, user = ids.without_decimals(log.users, log.user)
    items, item = ids.without_decimals(log.items, log.item)
    return replace(log, users=users, items=items, user=user, item=item)


def _anonymous(
    log: Interactions, baskets: Baskets | None, row_filter: RowFilter
) -> Interactions | None:
    """The events that have a basket but no user, as a log whose users are the baskets."""
    if baskets is None or row_filter.anonymous is None or not row_filter.anonymous.any():
        return None
    events = baskets.as_users(log, row_filter.anonymous)
    kept_items, _ = log.items.compact(log.item[row_filter.kept])
    items, item = ids.without_decimals(events.items, events.item, judged_by=kept_items)
    return replace(events, items=items, item=item)


def _with_isolated_nodes(log: Interactions, table: InputTable) -> Interactions:
    """The log with a graph's isolated nodes in its vocabularies."""
    if table.nodes is None:
        return log
    user_nodes, item_nodes = (
        Column(table.origin, "node", pa.chunked_array([side])) for side in table.nodes
    )
    users = log.users.union(ids.encode(user_nodes).vocabulary)
    items = log.items.union(ids.encode(item_nodes).vocabulary)
    user = users.rows(log.users)[log.user]
    item = items.rows(log.items)[log.item]
    return replace(log, users=users, items=items, user=user, item=item)
