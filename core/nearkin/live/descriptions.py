"""Turns items' attributes into the plain values that a reply carries: text, numbers and lists."""

import math
from collections.abc import Iterable

import pyarrow as pa

from nearkin.arrays import Rows
from nearkin.live.attributes import Attributes

Description = dict[str, str | float | list[str | float]]


def descriptions(attributes: Attributes, rows: Rows, names: Iterable[str]) -> list[Description]:
    """Each item's values of the attributes `names`. An attribute without a value is left out."""
    described: list[Description] = [{} for _ in range(len(rows))]
    for name in names:
        holds_lists = _holds_lists(attributes, name)
        for description, values in zip(described, attributes.values(name, rows), strict=True):
            if not values or _is_nan(values[0]):
                continue
            is_list = holds_lists or len(values) > 1
            description[name] = list(values) if is_list else values[0]
    return described


def _is_nan(value: str | float) -> bool:
    """A table from Python may use NaN for a missing number, and JSON cannot represent NaN."""
    return isinstance(value, float) and math.isnan(value)


def _holds_lists(attributes: Attributes, name: str) -> bool:
    """Whether the table's column has lists, so that even a single value is shown as a list."""
    table = attributes.catalog.attributes
    return name in table.column_names and bool(pa.types.is_nested(table.schema.field(name).type))
