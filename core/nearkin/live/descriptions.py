"""Items' attributes as replies show them."""

from collections.abc import Iterable

import pyarrow as pa

from nearkin.arrays import Rows
from nearkin.live.attributes import Attributes

Description = dict[str, str | float | list[str | float]]


def descriptions(attributes: Attributes, rows: Rows, names: Iterable[str]) -> list[Description]:
    """Each item's values of these attributes. One that an item lacks is left out."""
    described: list[Description] = [{} for _ in range(len(rows))]
    for name in names:
        holds_lists = _holds_lists(attributes, name)
        for description, values in zip(described, attributes.values(name, rows), strict=True):
            if values:
                description[name] = list(values) if holds_lists or len(values) > 1 else values[0]
    return described


def _holds_lists(attributes: Attributes, name: str) -> bool:
    table = attributes.catalog.attributes
    return name in table.column_names and bool(pa.types.is_nested(table.schema.field(name).type))
