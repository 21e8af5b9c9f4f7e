"""Summarizes a table of items or users for `nearkin inspect`: attributes, and log coverage."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.data.catalog import Catalog
from nearkin.data.interactions import Interactions
from nearkin.data.quantities import kind_of
from nearkin.errors import InputError
from nearkin.reading.coverage import check_coverage, user_table_warnings

_EXAMPLES = 3  # how many of an attribute's commonest values are shown
_EXAMPLE_LENGTH = 30  # characters


@dataclass(frozen=True)
class AttributeSummary:
    kind: str  # text, lists, numbers, amounts, dates, truths or vectors
    filled: int  # the items that have a value
    values: str  # the commonest values, or the range


@dataclass(frozen=True)
class ItemsSummary:
    """The field `items_table` of `nearkin inspect --items FILE --json`."""

    items: int
    covered: int  # how many of the log's items the table has
    covered_events: int
    unsold: int  # how many of the table's items the log lacks
    columns: dict[str, str]  # column names by role, such as id, title and group
    attributes: dict[str, AttributeSummary]
    warnings: list[str]


@dataclass(frozen=True)
class UsersSummary:
    """The field `users_table` of `nearkin inspect --users FILE --json`."""

    users: int
    covered: int  # how many of the log's users the table has
    without_events: int
    columns: dict[str, str]  # column names by role: only the id
    attributes: dict[str, AttributeSummary]
    warnings: list[str]


def summarise_users(table: Catalog, log: Interactions) -> UsersSummary:
    covered = int((table.items.rows(log.users) >= 0).sum())
    return UsersSummary(
        users=len(table.items),
        covered=covered,
        without_events=len(table.items) - covered,
        columns=dict(table.columns),
        attributes={name: _attribute(table, name) for name in table.attributes.column_names},
        warnings=user_table_warnings(replace(log, user_table=table)),
    )


def summarise_items(catalog: Catalog, log: Interactions) -> ItemsSummary:
    covered = catalog.items.rows(log.items) >= 0
    try:
        coverage = check_coverage(log, catalog)
    except InputError as refusal:
        coverage = f"Training would be refused. {refusal}"
    attributes = {name: _attribute(catalog, name) for name in catalog.attributes.column_names}
    if catalog.vectors is not None:
        filled = int(catalog.vectors.any(axis=1).sum())
        length = f"{catalog.vectors.shape[1]:,} numbers each"
        attributes[catalog.vector] = AttributeSummary("vectors", filled, length)
    return ItemsSummary(
        items=len(catalog.items),
        covered=int(covered.sum()),
        covered_events=int(covered[log.item].sum()),
        unsold=len(catalog.items) - int(covered.sum()),
        columns=dict(catalog.columns),
        attributes=attributes,
        warnings=[
            *filter(None, [coverage, catalog.text_warning()]),
            *catalog.warnings,
            *catalog.parse_warnings(),
        ],
    )


def _attribute(catalog: Catalog, name: str) -> AttributeSummary:
    column = catalog.attributes[name]
    filled = len(column) - column.null_count
    numbers = catalog.quantities.get(name)
    if numbers is None or not filled:
        is_list = pa.types.is_list(column.type)
        values = _commonest(pc.list_flatten(column) if is_list else column)
        return AttributeSummary("lists" if is_list else "text", filled, values)
    kind = "numbers" if pa.types.is_floating(column.type) else kind_of(column)
    ends = [np.nanmin(numbers), np.nanmax(numbers)]
    if kind == "truths":
        return AttributeSummary(kind, filled, f"{int(np.nansum(numbers)):,} true")
    written = [_day(end) if kind == "dates" else f"{end:.15g}" for end in ends]
    return AttributeSummary(kind, filled, " to ".join(written))


def _commonest(texts: pa.ChunkedArray) -> str:
    counts = pc.value_counts(texts.drop_null())
    order = np.argsort(-np.asarray(counts.field("counts")), kind="stable")[:_EXAMPLES]
    examples = map(str, counts.field("values").take(order).to_pylist())
    return " | ".join(map(_shortened, examples))


def _shortened(text: str) -> str:
    return f"{text[:_EXAMPLE_LENGTH]}..." if len(text) > _EXAMPLE_LENGTH else text


def _day(seconds: float) -> str:
    try:
        return (datetime(1970, 1, 1) + timedelta(seconds=float(seconds))).date().isoformat()
    except OverflowError:
        return f"{seconds:.15g}"
