"""What is known of items besides who used them."""

from dataclasses import dataclass, field

import pyarrow as pa

from nearkin.data.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False)
class Catalog:
    """Titles and attributes, as one table with a row for each of `items`.

    A column holds text, float64 numbers or lists of text, with nulls where an item has no value.
    The column `title`, if there is one, names the items.
    """

    items: Vocabulary = field(default_factory=lambda: Vocabulary.encode([])[0])
    attributes: pa.Table = field(default_factory=lambda: pa.table({}))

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
