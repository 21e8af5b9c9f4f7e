"""Converts a table's rows to an event log, counting the rows that are skipped and why."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin import (
    Floats,
    InputError,
    Interactions,
    Mask,
    Reading,
    ReadOptions,
    Rows,
    Vocabulary,
)
from nearkin_plugins.sources.tables import (
    all_skipped,
    ids,
    numbers,
    roles,
    shapes,
    statuses,
    times,
    totals,
    weighing,
)
from nearkin_plugins.sources.tables.baskets import Baskets
from nearkin_plugins.sources.tables.input_table import Column, InputTable
from nearkin_plugins.sources.tables.row_filter import RowFilter

_STRAY_SHARE = 0.1


def read_events(table: InputTable, options: ReadOptions) -> Reading:
    """Find the columns, read their values, and leave out the rows that are not events."""
    warnings: list[str] = []
    positions = roles.assign(table, options, warnings.append)
    # Where semicolons part the cells, 1.200 may well be twelve hundred.
    point_is_decimal = options.decimal == "." or (not options.decimal and table.separator != ";")
    numeric = {"weight": point_is_decimal, "time": options.time_format is None}
    wanted = {position: numeric.get(role, False) for role, position in positions.items()}
    fetched = dict(zip(wanted, shapes.unnested(table, table.read(wanted)), strict=True))
    columns = {role: fetched[position] for role, position in positions.items()}
    row_filter = RowFilter(np.ones(len(columns["user"].values), bool))
    if not len(row_filter.kept):
        raise InputError(f"{table.origin} has no rows. Check the export that made it.")
    log, baskets = _parse(columns, row_filter, options, point_is_decimal, warnings.append)
    non_edges = _skip_non_edges(columns, row_filter)
    log, effects = weighing.weighed(log, columns, row_filter, options)
    row_filter.skip(statuses.REASON, statuses.void_rows(columns, baskets))
    for reason, values in (("no time", log.time), ("no order", log.order)):
        if values is not None:
            row_filter.skip(reason, np.isnan(values))
    if not row_filter.kept.any():
        raise all_skipped.refusal(table, positions, row_filter)
    log = weighing.with_types(log, row_filter, table.origin)
    used = {positions[role] for role in columns}
    unused = {name: n for n, name in enumerate(table.names) if name and n not in used}
    if options.status is None:
        warnings += statuses.warnings_about_unused(table, unused)
    elif "status" in columns:
        warnings += statuses.warnings_about_named(columns["status"])
    events = replace(_select(log, row_filter.kept), anonymous=_anonymous(log, baskets, row_filter))
    events = replace(events, marks=_negative_feedback(log, effects, row_filter))
    return Reading(
        _with_nodes(events, table),
        table.origin,
        columns={role: column.name for role, column in columns.items()},
        skipped=row_filter.skipped,
        non_edges=None if non_edges is None else _select(_unweighted(log), non_edges),
        unused=list(unused),
        warnings=warnings,
        baskets=baskets.names if baskets and "basket" in columns else None,
        samples={name: [row[n] for row in table.sample if row[n:]] for name, n in unused.items()},
    )


def _parse(
    columns: dict[str, Column],
    row_filter: RowFilter,
    options: ReadOptions,
    point_is_decimal: bool,
    warn: Callable[[str], None],
) -> tuple[Interactions, Baskets | None]:
    """Parse all rows, skipped or not, into a log and its baskets.

    Rows without a user or an item, repeated headers and totals are skipped in `row_filter`. A
    guessed column that proves unfit for its role is removed from `columns`.
    """
    with ThreadPoolExecutor(min(2, pa.cpu_count())) as pool:  # Arrow and NumPy release the GIL
        user, item = pool.map(ids.encode, (columns["user"], columns["item"]))
        baskets = _baskets(columns, user, options.basket is not None, warn)
        userless = row_filter.skip("no user", ids.equal(*user, ""))
        if baskets is not None and userless.any():
            row_filter.anonymous = userless & (baskets.codes >= 0)
        row_filter.skip("no item", ids.equal(*item, ""))
        if not columns["user"].name.isdecimal():
            header = ids.equal(*user, columns["user"].name) & ids.equal(*item, columns["item"].name)
            row_filter.skip("repeated header", header)
        row_filter.skip("totals", totals.in_log(user, item))
        clocks = (
            row_filter.blank(columns["clock"], keep_anonymous=True) if "clock" in columns else None
        )
        parsers = {
            "weight": lambda column: numbers.weights(column, options.decimal, point_is_decimal),
            "time": lambda column: _seconds(column, clocks, options),
            "order": lambda column: numbers.order(column, options.decimal, point_is_decimal),
        }
        present = [role for role in parsers if role in columns]

        def parse(role: str) -> Floats:
            return parsers[role](row_filter.blank(columns[role], keep_anonymous=True))

        try:
            parsed = list(pool.map(parse, present))
        except InputError as refusal:
            if row_filter.anonymous is None:
                raise
            row_filter.anonymous = None  # a bad anonymous row must not fail the whole read
            parsed = list(pool.map(parse, present))
            warn(f"The baskets without a user are left out. {refusal}")
    values = dict(zip(present, parsed, strict=True))
    for role in present:
        if getattr(options, role) is None and not (~np.isnan(values[role]) & row_filter.kept).any():
            del values[role], columns[role]
    log = Interactions(
        user[0],
        item[0],
        user[1],
        item[1],
        values["weight"] if "weight" in values else np.ones(len(user[1]), np.float32),
        values.get("time"),
        weighing.read_types(columns["event"]) if "event" in columns else None,
        _event_ids(columns, row_filter, user[1], named=options.event_id is not None),
        order=values.get("order"),
        basket=None if baskets is None else baskets.codes,
        shown=_shown_lists(columns),
    )
    context = {column.name: column.text() for r, column in columns.items() if roles.is_context(r)}
    return log.with_context(context), baskets


def _shown_lists(columns: dict[str, Column]) -> pa.Array | None:
    """The unparsed cells of the shown lists as a struct: the ids first, then each value column."""
    if "shown" not in columns:
        return None
    named = {"": columns["shown"]}
    for role, column in columns.items():
        if role.startswith(roles.SHOWN_VALUE):
            named[role.removeprefix(roles.SHOWN_VALUE)] = column
    cells = [column.list_cells().combine_chunks() for column in named.values()]
    return pa.StructArray.from_arrays(cells, list(named))


def _seconds(dates: Column, clocks: Column | None, options: ReadOptions) -> Floats:
    if clocks is None:
        return times.seconds(dates, options.time_format, options.timezone)
    return times.with_clocks(dates, clocks, options.time_format, options.timezone)


def _baskets(
    columns: dict[str, Column],
    user: tuple[Vocabulary, Rows],
    named: bool,
    warn: Callable[[str], None],
) -> Baskets | None:
    """Read the basket column. A faulty column is an error only if the user `named` it."""
    if (column := columns.get("basket")) is None:
        return None
    try:
        baskets = Baskets.of(*(user if column is columns["user"] else ids.encode(column)))
        if named or baskets.codes.max() >= 0:
            return baskets
    except InputError as refusal:
        if named:
            raise
        warn(f"No baskets were read. {refusal}")
    del columns["basket"]
    return None


def _texts(column: Column) -> pa.Array:
    text = pc.utf8_trim_whitespace(column.text())
    return pc.if_else(pc.equal(text, ""), None, text).cast(pa.large_string()).combine_chunks()


def _event_ids(
    columns: dict[str, Column], row_filter: RowFilter, user: Rows, *, named: bool
) -> pa.Array | None:
    if "event_id" not in columns:
        return None
    found = _texts(row_filter.blank(columns["event_id"]))
    if named or not _are_shared(found, user):
        return found
    del columns["event_id"]  # shared ids identify something else, such as concerts
    return None


def _are_shared(event_ids: pa.Array, user: Rows) -> bool:
    """Whether over a tenth of the rows with an event id share that id with another user."""
    encoded = pc.dictionary_encode(event_ids.drop_null())
    codes = np.asarray(encoded.indices)
    users = user[np.asarray(event_ids.is_valid())]
    owners = np.empty(len(encoded.dictionary), user.dtype)
    owners[codes] = users
    shared = np.isin(codes, codes[owners[codes] != users])
    return bool(shared.sum() > _STRAY_SHARE * len(codes))


def _skip_non_edges(columns: dict[str, Column], row_filter: RowFilter) -> Mask | None:
    """Skip and return the rows labelled 0, if every label is 0 or 1."""
    label = columns.get("label")
    if label is None or pa.types.is_nested(label.values.type):
        columns.pop("label", None)
        return None
    cells = row_filter.blank(label).cells()
    if not cells.filled.any() or not cells.matching(r"(?i)[01](\.0+)?|true|false").all():
        del columns["label"]
        return None
    row_filter.skip("no label", ~cells.filled[cells.rows])
    zeros = row_filter.skip("label 0", cells.matching("(?i)0.*|false")[cells.rows])
    return zeros if zeros.any() else None


def _negative_feedback(
    log: Interactions, effects: Rows, row_filter: RowFilter
) -> Interactions | None:
    """The rows whose effect is not `LIKE`, such as dislikes and returns, as a separate log.

    A row without a time or an order is kept, and gets the log's latest.
    """
    if not effects.any():
        return None
    marks = replace(log, effect=effects).select(effects > 0)
    for own, every in zip(marks.moments, log.moments, strict=True):
        own[np.isnan(own)] = np.nanmax(every)
    likes = (
        log.users.compact(log.user[row_filter.kept])[0],
        log.items.compact(log.item[row_filter.kept])[0],
    )
    users, user = ids.without_decimals(marks.users, marks.user, judged_by=likes[0])
    items, item = ids.without_decimals(marks.items, marks.item, judged_by=likes[1])
    ones = np.ones(len(marks), np.float32)
    return replace(marks, users=users, items=items, user=user, item=item, weight=ones)


def _unweighted(log: Interactions) -> Interactions:
    return Interactions(log.users, log.items, log.user, log.item, np.ones(len(log), np.float32))


def _select(log: Interactions, rows: Mask) -> Interactions:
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
    of_users = log.items.compact(log.item[row_filter.kept])[0]
    items, item = ids.without_decimals(events.items, events.item, judged_by=of_users)
    return replace(events, items=items, item=item)


def _with_nodes(log: Interactions, table: InputTable) -> Interactions:
    """The log with a graph's isolated nodes in its vocabularies."""
    if table.nodes is None:
        return log
    known = [Column(table.origin, "node", pa.chunked_array([side])) for side in table.nodes]
    users = log.users.union(ids.encode(known[0])[0])
    items = log.items.union(ids.encode(known[1])[0])
    user = users.rows(log.users)[log.user]
    item = items.rows(log.items)[log.item]
    return replace(log, users=users, items=items, user=user, item=item)
