"""From a table's rows to a log of events."""

from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from difflib import get_close_matches

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin import (
    Effect,
    Floats,
    InputError,
    Interactions,
    Mask,
    Reading,
    ReadOptions,
    Rows,
    Vocabulary,
    Weighting,
)
from nearkin_plugins.sources.tables import ids, names, numbers, roles, shapes, times
from nearkin_plugins.sources.tables.baskets import Baskets
from nearkin_plugins.sources.tables.sieve import Sieve
from nearkin_plugins.sources.tables.table import Column, Table, shown

_MOST_TYPES = 1000


def read_events(table: Table, options: ReadOptions) -> Reading:
    """Find the columns, read their values, and leave out the rows that are not events."""
    warnings: list[str] = []
    positions = roles.assign(table, options, warnings.append)
    # Where semicolons part the cells, 1.200 may well be twelve hundred.
    point_is_decimal = options.decimal == "." or (not options.decimal and table.separator != ";")
    numeric = {"weight": point_is_decimal, "time": options.time_format is None}
    wanted = {position: numeric.get(role, False) for role, position in positions.items()}
    fetched = dict(zip(wanted, shapes.unnested(table, table.read(wanted)), strict=True))
    columns = {role: fetched[position] for role, position in positions.items()}
    sieve = Sieve(np.ones(len(columns["user"].values), bool))
    if not len(sieve.kept):
        raise InputError(f"{table.origin} has no rows. Check the export that made it.")
    log, baskets = _parse(columns, sieve, options, point_is_decimal, warnings.append)
    non_edges = _skip_non_edges(columns, sieve)
    log, effects = _weigh(log, columns, sieve, options)
    for reason, values in (("no time", log.time), ("no order", log.order)):
        if values is not None:
            sieve.skip(reason, np.isnan(values))
    if not sieve.kept.any():
        reasons = "; ".join(f"{reason}: {count:,}" for reason, count in sieve.skipped.items())
        remedy = "Check the columns and the options for weights."
        if sieve.anonymous is not None and sieve.anonymous.any():
            remedy = "To count each basket as a user, give --user none."
        raise InputError(
            f"Every row of {table.origin} was skipped ({reasons}). {table.listing()} {remedy}"
        )
    log = _with_types(log, sieve, options.goal, table.origin)
    used = {positions[role] for role in columns}
    unused = {name: n for n, name in enumerate(table.names) if name and n not in used}
    events = replace(_select(log, sieve.kept), anonymous=_anonymous(log, baskets, sieve))
    events = replace(events, marks=_marks(log, effects, sieve))
    return Reading(
        _with_nodes(events, table),
        table.origin,
        columns={role: column.name for role, column in columns.items()},
        skipped=sieve.skipped,
        non_edges=None if non_edges is None else _select(_unweighted(log), non_edges),
        unused=list(unused),
        warnings=warnings,
        baskets=baskets.names if baskets and "basket" in columns else None,
        samples={name: [row[n] for row in table.sample if row[n:]] for name, n in unused.items()},
    )


def _parse(
    columns: dict[str, Column],
    sieve: Sieve,
    options: ReadOptions,
    point_is_decimal: bool,
    warn: Callable[[str], None],
) -> tuple[Interactions, Baskets | None]:
    """Every row as it is written. Columns that prove unfit for their role leave `columns`."""
    with ThreadPoolExecutor(min(2, pa.cpu_count())) as pool:  # Arrow and NumPy release the GIL
        user, item = pool.map(ids.encode, (columns["user"], columns["item"]))
        baskets = _baskets(columns, user, options.basket is not None, warn)
        userless = sieve.skip("no user", ids.equal(*user, ""))
        if baskets is not None and userless.any():
            sieve.anonymous = userless & (baskets.codes >= 0)
        sieve.skip("no item", ids.equal(*item, ""))
        if not columns["user"].name.isdecimal():
            header = ids.equal(*user, columns["user"].name) & ids.equal(*item, columns["item"].name)
            sieve.skip("repeated header", header)
        parsers = {
            "weight": lambda column: numbers.weights(column, options.decimal, point_is_decimal),
            "time": lambda column: times.seconds(column, options.time_format),
            "order": lambda column: numbers.order(column, options.decimal, point_is_decimal),
        }
        present = [role for role in parsers if role in columns]

        def parse(role: str) -> Floats:
            return parsers[role](sieve.blank(columns[role], keep_anonymous=True))

        try:
            parsed = list(pool.map(parse, present))
        except InputError as refusal:
            if sieve.anonymous is None:
                raise
            sieve.anonymous = None  # rows that are only a bonus must not stop the others
            parsed = list(pool.map(parse, present))
            warn(f"The baskets without a user are left out. {refusal}")
    values = dict(zip(present, parsed, strict=True))
    for role in present:
        if getattr(options, role) is None and not (~np.isnan(values[role]) & sieve.kept).any():
            del values[role], columns[role]
    log = Interactions(
        user[0],
        item[0],
        user[1],
        item[1],
        values["weight"] if "weight" in values else np.ones(len(user[1]), np.float32),
        values.get("time"),
        _texts(columns["event"]) if "event" in columns else None,
        _event_ids(columns, sieve, named=options.event_id is not None),
        order=values.get("order"),
        basket=None if baskets is None else baskets.codes,
        segment=_texts(columns["segment"]) if "segment" in columns else None,
    )
    return log, baskets


def _baskets(
    columns: dict[str, Column],
    user: tuple[Vocabulary, Rows],
    named: bool,
    warn: Callable[[str], None],
) -> Baskets | None:
    """A column that was only found by its name causes no refusal."""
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


def _event_ids(columns: dict[str, Column], sieve: Sieve, *, named: bool) -> pa.Array | None:
    if "event_id" not in columns:
        return None
    found = _texts(sieve.blank(columns["event_id"]))
    if named or pc.count_distinct(found).as_py() == len(found) - found.null_count:
        return found
    del columns["event_id"]  # ids that repeat are those of concerts, say, and not of rows
    return None


def _skip_non_edges(columns: dict[str, Column], sieve: Sieve) -> Mask | None:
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
    log: Interactions, columns: dict[str, Column], sieve: Sieve, options: ReadOptions
) -> tuple[Interactions, Rows]:
    """Also gives each row's effect. Those that are no likes are among the skipped."""
    weight, by_type, named = log.weight, options.event_weight or {}, options.event_effect or {}
    effects = np.zeros(len(log), np.int8)
    if named:
        numbered = {name: Effect[effect.upper()] for name, effect in named.items()}
        stated = _by_type(columns["event"], numbered, by_type, "--event-effect")
        for effect in Effect.DISLIKE, Effect.UNDO:
            effects[sieve.skip(effect.name.lower(), stated == effect)] = effect
    if "weight" in columns and names.is_quantity(columns["weight"].name):
        effects[sieve.kept & (weight < 0)] = Effect.RETURN
    if by_type:
        factor = _by_type(columns["event"], by_type, named, "--event-weight")
        sieve.skip("event type without a weight", ~(factor > 0))
        weight = np.where(np.isnan(weight), np.float32(1), weight)  # a view has no quantity
    sieve.skip("no weight", np.isnan(weight))
    is_low = weight < np.float32(options.min_weight or 0)
    effects[sieve.kept & is_low & (effects == Effect.LIKE)] = Effect.SEEN
    sieve.skip("negative weight", weight < 0)
    sieve.skip("zero weight", weight == 0)
    sieve.skip("below the minimum weight", is_low)
    weighting = Weighting(options.min_weight or 0.0, by_type, effects=named)
    return replace(log, weight=weight * factor if by_type else weight, weighting=weighting), effects


def _by_type(
    column: Column, values: Mapping[str, float], others: Collection[str], flag: str
) -> Floats:
    """Each row's value, or 0. `others` are the types that another flag names."""
    types, rows = ids.encode(column)
    unlisted = {name.casefold(): name for name in types if name not in [*values, *others]}
    for name in values:
        if name not in types and (near := get_close_matches(name.casefold(), unlisted, 1, 0.8)):
            raise InputError(
                f"{column.origin} has no event of the type {name}, which {flag} names. "
                f"Did you mean {shown(unlisted[near[0]])}? If not, give that type the weight 0, "
                "or the one that it has."
            )
    return np.array([values.get(name, 0) for name in types], np.float32)[rows]


def _with_types(log: Interactions, sieve: Sieve, goal: str | None, origin: str) -> Interactions:
    if log.type is None:
        return log
    counts = pc.value_counts(log.type.filter(sieve.kept).drop_null())
    counts = counts.take(
        pc.sort_indices(counts, [("counts", "descending"), ("values", "ascending")])
    )
    types = counts.field("values")[:_MOST_TYPES].to_pylist()
    if goal is not None and goal not in types:
        raise InputError(
            f"{origin} has no event that counts of the type {shown(goal)}, which --goal names. "
            f"Give one of: {', '.join(map(shown, types[:10]))}."
        )
    types[1:] = sorted(types[1:], key=lambda name: name != goal)
    return replace(log, weighting=replace(log.weighting, types=tuple(types), goal=goal))


def _marks(log: Interactions, effects: Rows, sieve: Sieve) -> Interactions | None:
    """One without a time or an order still counts, and comes last."""
    if not effects.any():
        return None
    marks = replace(log, effect=effects).select(effects > 0)
    for own, every in zip(marks.moments, log.moments, strict=True):
        own[np.isnan(own)] = np.nanmax(every)
    likes = log.users.compact(log.user[sieve.kept])[0], log.items.compact(log.item[sieve.kept])[0]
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


def _anonymous(log: Interactions, baskets: Baskets | None, sieve: Sieve) -> Interactions | None:
    if baskets is None or sieve.anonymous is None or not sieve.anonymous.any():
        return None
    events = baskets.as_users(log, sieve.anonymous)
    of_users = log.items.compact(log.item[sieve.kept])[0]
    items, item = ids.without_decimals(events.items, events.item, judged_by=of_users)
    return replace(events, items=items, item=item)


def _with_nodes(log: Interactions, table: Table) -> Interactions:
    """The log with a graph's isolated nodes in its vocabularies."""
    if table.nodes is None:
        return log
    known = [Column(table.origin, "node", pa.chunked_array([side])) for side in table.nodes]
    users = log.users.union(ids.encode(known[0])[0])
    items = log.items.union(ids.encode(known[1])[0])
    user, item = users.rows(log.users)[log.user], items.rows(log.items)[log.item]
    return replace(log, users=users, items=items, user=user, item=item)
