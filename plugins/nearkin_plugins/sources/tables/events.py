"""From a table's rows to a log of events."""

import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin import Floats, InputError, Interactions, Mask, Reading, ReadOptions, Weighting
from nearkin_plugins.sources.tables import ids, names, numbers, roles, times
from nearkin_plugins.sources.tables.table import Column, Table, shown

_DATE = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[./]\d\d?[./]\d{4}")


@dataclass
class _Sieve:
    """The rows still kept, and a count of the others by the first reason that applied."""

    kept: Mask
    skipped: dict[str, int] = field(default_factory=dict)

    def skip(self, reason: str, rows: Mask) -> Mask:
        rows = rows & self.kept
        if count := int(np.count_nonzero(rows)):
            self.skipped[reason] = count
            self.kept = self.kept & ~rows
        return rows

    def blank(self, column: Column) -> Column:
        """The column with gaps in skipped rows, such as totals, so that they cause no refusal."""
        if not self.skipped or pa.types.is_nested(column.values.type):
            return column
        return replace(column, values=pc.if_else(self.kept, column.values, None))


def read_events(table: Table, options: ReadOptions) -> Reading:
    """Find the columns, read their values, and leave out the rows that are not events."""
    positions = roles.assign(table, options)
    # Where semicolons part the cells, 1.200 may well be twelve hundred.
    point_is_decimal = options.decimal == "." or (not options.decimal and table.separator != ";")
    numeric = {"weight": point_is_decimal, "time": options.time_format is None}
    wanted = {position: numeric.get(role, False) for role, position in positions.items()}
    columns = dict(zip(positions, table.read(wanted), strict=True))
    sieve = _Sieve(np.ones(len(columns["user"].values), bool))
    if not len(sieve.kept):
        raise InputError(f"{table.origin} has no rows. Check the export that made it.")
    log = _parse(columns, sieve, options, point_is_decimal)
    non_edges = _skip_non_edges(columns, sieve)
    log = _weigh(log, columns, sieve, options)
    if log.time is not None:
        sieve.skip("no time", np.isnan(log.time))
    if not sieve.kept.any():
        reasons = "; ".join(f"{reason}: {count:,}" for reason, count in sieve.skipped.items())
        raise InputError(
            f"Every row of {table.origin} was skipped ({reasons}). {table.listing()} "
            "Check the columns and the options for weights."
        )
    used = {positions[role] for role in columns}
    has_times = "time" in columns or options.time is not None
    return Reading(
        _with_nodes(_select(log, sieve.kept), table),
        table.origin,
        columns={role: column.name for role, column in columns.items()},
        skipped=sieve.skipped,
        non_edges=None if non_edges is None else _select(_unweighted(log), non_edges),
        unused=[name for n, name in enumerate(table.names) if name and n not in used],
        warnings=[*_warnings(columns), *([] if has_times else _overlooked_times(table, used))],
    )


def _parse(
    columns: dict[str, Column], sieve: _Sieve, options: ReadOptions, point_is_decimal: bool
) -> Interactions:
    """Every row as it is written. Columns that prove unfit for their role leave `columns`."""
    with ThreadPoolExecutor(min(2, pa.cpu_count())) as pool:  # Arrow and NumPy release the GIL
        user, item = pool.map(ids.encode, (columns["user"], columns["item"]))
        sieve.skip("no user", ids.equal(*user, ""))
        sieve.skip("no item", ids.equal(*item, ""))
        if not columns["user"].name.isdecimal():
            header = ids.equal(*user, columns["user"].name) & ids.equal(*item, columns["item"].name)
            sieve.skip("repeated header", header)
        parsers = {
            "weight": lambda column: numbers.weights(column, options.decimal, point_is_decimal),
            "time": lambda column: times.seconds(column, options.time_format),
        }
        present = [role for role in parsers if role in columns]
        parsed = pool.map(lambda role: parsers[role](sieve.blank(columns[role])), present)
        values: dict[str, Floats] = dict(zip(present, parsed, strict=True))
    for role in present:
        if getattr(options, role) is None and np.isnan(values[role]).all():
            del values[role], columns[role]
    return Interactions(
        user[0],
        item[0],
        user[1],
        item[1],
        values["weight"] if "weight" in values else np.ones(len(user[1]), np.float32),
        values.get("time"),
        _texts(columns["event"]) if "event" in columns else None,
        _event_ids(columns, sieve, named=options.event_id is not None),
    )


def _texts(column: Column) -> pa.Array:
    text = pc.utf8_trim_whitespace(column.text())
    return pc.if_else(pc.equal(text, ""), None, text).cast(pa.large_string()).combine_chunks()


def _event_ids(columns: dict[str, Column], sieve: _Sieve, *, named: bool) -> pa.Array | None:
    if "event_id" not in columns:
        return None
    found = _texts(sieve.blank(columns["event_id"]))
    if named or pc.count_distinct(found).as_py() == len(found) - found.null_count:
        return found
    del columns["event_id"]  # ids that repeat are those of concerts, say, and not of rows
    return None


def _skip_non_edges(columns: dict[str, Column], sieve: _Sieve) -> Mask | None:
    """Skip and return the rows labelled 0, if every label is 0 or 1."""
    label = columns.get("label")
    if label is None or pa.types.is_nested(label.values.type):
        columns.pop("label", None)
        return None
    text, rows = numbers.distinct(sieve.blank(label))
    if (
        text.null_count == len(text)
        or not numbers.matching(text, r"(?i)[01](\.0+)?|true|false").all()
    ):
        del columns["label"]
        return None
    sieve.skip("no label", np.asarray(text.is_null())[rows])
    zeros = sieve.skip("label 0", numbers.matching(text, "(?i)0.*|false")[rows])
    return zeros if zeros.any() else None


def _weigh(
    log: Interactions, columns: dict[str, Column], sieve: _Sieve, options: ReadOptions
) -> Interactions:
    weight, by_type = log.weight, options.event_weight or {}
    if by_type:
        factor = _type_weights(columns["event"], by_type)
        sieve.skip("event type without a weight", ~(factor > 0))
        weight = np.where(np.isnan(weight), np.float32(1), weight)  # a view has no quantity
    sieve.skip("no weight", np.isnan(weight))
    sieve.skip("negative weight", weight < 0)
    sieve.skip("zero weight", weight == 0)
    if options.min_weight:
        sieve.skip("below the minimum weight", weight < np.float32(options.min_weight))
    weighting = Weighting(options.min_weight or 0.0, by_type)
    return replace(log, weight=weight * factor if by_type else weight, weighting=weighting)


def _type_weights(column: Column, by_type: Mapping[str, float]) -> Floats:
    types, rows = ids.encode(column)
    unlisted = {name.casefold(): name for name in types if name not in by_type}
    for name in by_type:
        if name not in types and (near := get_close_matches(name.casefold(), unlisted, 1, 0.8)):
            raise InputError(
                f"{column.origin} has no event of the type {name}, which --event-weight names. "
                f"Did you mean {shown(unlisted[near[0]])}? If not, give that type the weight 0."
            )
    return np.array([by_type.get(name, 0) for name in types], np.float32)[rows]


def _unweighted(log: Interactions) -> Interactions:
    return Interactions(log.users, log.items, log.user, log.item, np.ones(len(log), np.float32))


def _select(log: Interactions, rows: Mask) -> Interactions:
    if not rows.all():
        log = log.select(rows)
    users, user = ids.without_decimals(log.users, log.user)
    items, item = ids.without_decimals(log.items, log.item)
    return replace(log, users=users, items=items, user=user, item=item)


def _with_nodes(log: Interactions, table: Table) -> Interactions:
    """The log with a graph's isolated nodes in its vocabularies."""
    if table.nodes is None:
        return log
    known = [Column(table.origin, "node", pa.chunked_array([side])) for side in table.nodes]
    users = log.users.union(ids.encode(known[0])[0])
    items = log.items.union(ids.encode(known[1])[0])
    user, item = users.rows(log.users)[log.user], items.rows(log.items)[log.item]
    return replace(log, users=users, items=items, user=user, item=item)


def _warnings(columns: dict[str, Column]) -> list[str]:
    user, item = columns["user"].name, columns["item"].name
    if names.candidates("item", [user]) and names.candidates("user", [item]):
        return [f"User and item look swapped: the user is {user}, and the item is {item}."]
    return []


def _overlooked_times(table: Table, used: set[int]) -> list[str]:
    return [
        f"The column {name} seems to hold dates. If they are the events', name it with --time."
        for n, name in enumerate(table.names)
        if n not in used and table.sample and all(_DATE.match(row[n]) for row in table.sample)
    ]
