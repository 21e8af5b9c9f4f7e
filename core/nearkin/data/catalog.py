"""What is known of items besides who used them."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from nearkin.arrays import Floats, Rows
from nearkin.data.terms import Reader, Terms
from nearkin.data.updates import ITEMS
from nearkin.data.vocabulary import Vocabulary

_BLOCK = 1 << 14  # items


@dataclass(frozen=True, eq=False)
class Catalog:
    """Titles and attributes, as one table with a row for each of `items`.

    A column holds text, float64 numbers or lists of text, with nulls where an item has no value.
    The column `title`, if there is one, names the items.
    """

    items: Vocabulary = field(default_factory=lambda: Vocabulary.encode([])[0])
    attributes: pa.Table = field(default_factory=lambda: pa.table({}))
    _: KW_ONLY
    vector: str = ""  # the name of the column that held `vectors`
    vectors: Floats | None = None  # (items, any), from the user's own model; zero for none
    warnings: tuple[str, ...] = ()  # about what could not be read
    changes: pa.Table = field(default_factory=ITEMS.empty_table)  # the upserts before training

    def holds_numbers(self, attribute: str) -> bool | None:
        """Whether an attribute holds numbers, not text; None if there is no such attribute."""
        if attribute not in self.attributes.column_names:
            return None
        return bool(pa.types.is_floating(self.attributes[attribute].type))

    def title(self, item: str) -> str | None:
        """The item's title, if it has one."""
        row = self.items.row(item)
        if row is None or "title" not in self.attributes.column_names:
            return None
        title: str | None = self.attributes["title"][row].as_py()
        return title

    def described(self, rows: Rows, changes: Sequence[str] = ()) -> Iterator[dict[str, Any]]:
        """The attributes of these rows, under any changes in JSON. -1 is an item that it lacks."""
        for top in range(0, len(rows), _BLOCK):
            block, own = rows[top : top + _BLOCK], self.attributes
            found = own.take(pa.array(block, mask=block < 0)).to_pylist() if own.columns else None
            for place, attributes in enumerate(found or [{} for _ in block], top):
                yield attributes | json.loads(changes[place]) if changes else attributes

    @cached_property
    def reader(self) -> Reader:
        return Reader.of(self.attributes, self.vector, self.vectors)

    @cached_property
    def terms(self) -> Terms:
        return self.reader.read(self.described(np.arange(len(self.items))), self.vectors)
