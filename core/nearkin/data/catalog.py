"""A table of attributes: what is known of items, or of users, besides their events.

The table also decides which items are on offer, and so may be recommended. An upsert is a later
change to one row, which comes from the event log. Attributes also serve filters, and give the text
by which an item without events is placed near similar ones.
"""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.arrays import Floats, Mask, Rows
from nearkin.data import lists
from nearkin.data.quantities import are_quantities, as_day, kind_of, quantities, quantity
from nearkin.data.superseding import Superseded
from nearkin.data.terms import Reader, Terms
from nearkin.data.typed import one_as_typed
from nearkin.data.updates import ITEMS, ItemChange, UserChange, Value
from nearkin.data.vocabulary import Vocabulary
from nearkin.data.withdrawal import is_withdrawn, withdrawn_rows
from nearkin.data.words import prose, words

_BLOCK = 1 << 14  # items that are read at once
_SAMPLE = 2000  # the most items that `text_warning` looks at
_FEWEST_COMPARED = 50  # items; a smaller table gets no `text_warning`

_Change = TypeVar("_Change", ItemChange, UserChange)


@dataclass(frozen=True, eq=False)
class Catalog:
    """Titles and attributes, as one table with a row for each of `items`.

    A column holds text, float64 numbers or lists of text, with nulls where an item has no value.
    The column `title`, if there is one, names the items. Unless it is `partial`, the table also
    says what is on offer: an item outside it teaches the model, and is in no list.

    A table of users is of this type too, with the users' ids in `items`.
    """

    items: Vocabulary = field(default_factory=lambda: Vocabulary.encode([])[0])
    attributes: pa.Table = field(default_factory=lambda: pa.table({}))
    _: KW_ONLY
    vector: str = ""  # the name of the column that held `vectors`
    vectors: Floats | None = None  # (items, any), from the user's own model; zero for none
    text_vectors: Floats | None = None  # (items, any), from a text encoder, for search
    warnings: tuple[str, ...] = ()  # about what could not be read
    changes: pa.Table = field(default_factory=ITEMS.empty_table)  # the upserts made before training
    # The upserted values that a later change of the table has overridden.
    superseded: Superseded = field(default_factory=dict)
    partial: bool = False  # it only describes, so trained items outside it are on offer too
    columns: Mapping[str, str] = field(default_factory=dict)  # the file's id, title and group
    statuses: tuple[str, ...] = ()  # the attributes that say which items are drafts, or inactive
    log_column: str | None = None  # a log column that holds these ids, but was not read as the item

    def admits(self, item: str, upserted: Mapping[str, Any]) -> bool:
        """Whether an id outside the table is on offer, given the values upserted for it."""
        if self.partial:
            return True
        if "title" in self.attributes.column_names:
            return bool(str(upserted.get("title") or "").strip())
        was_dropped = item in self.superseded
        return bool(upserted) or not was_dropped

    def offers(self, trained: Vocabulary) -> Mask:
        """Which of these trained items are on offer, by the table or by an upsert."""
        offered = self.covers(trained)
        if self.statuses:
            offered &= ~self.are_withdrawn(self.items.rows(trained))
            # An upsert may have changed a status, so the upserted items are judged again.
            upserted = trained.rows(self.changes["item"])
            changes = self.changes.filter(upserted >= 0)
            upserted = upserted[upserted >= 0]
            table_rows = self.items.rows(changes["item"])
            withdrawn = self.are_withdrawn(table_rows, changes["attributes"].to_pylist())
            offered[upserted] = self.covers(trained)[upserted] & ~withdrawn
        return offered

    def are_withdrawn(self, rows: Rows, changes: Sequence[str] = ()) -> Mask:
        """Whether each row's status, such as `draft`, takes it off offer. The row -1 has none.

        `changes` holds each row's upserted attributes as JSON, if any row has some.
        """
        if not self.statuses or not changes:
            return np.asarray(np.append(self.withdrawn, False)[rows])
        table = replace(self, attributes=self.attributes.select(self.statuses))
        described = table.described(rows, changes)
        statuses = ({name: attributes[name] for name in self.statuses} for attributes in described)
        return np.fromiter(map(is_withdrawn, statuses), bool)

    @cached_property
    def withdrawn(self) -> Mask:
        withdrawn = np.zeros(len(self.items), bool)
        for name in self.statuses:
            withdrawn |= withdrawn_rows(name, self.attributes[name])
        return withdrawn

    def covers(self, trained: Vocabulary) -> Mask:
        """Which of these trained items would be on offer, but for their statuses."""
        if self.partial or not len(self.items):
            return np.ones(len(trained), bool)
        offered = self.items.rows(trained) >= 0
        for change in self.changes.select(["item", "attributes"]).to_pylist():
            row = trained.row(change["item"])
            if row is not None and not offered[row]:
                offered[row] = self.admits(change["item"], json.loads(change["attributes"]))
        return offered

    def without(self, gone: Mask) -> Self:
        """The table without the rows in `gone`. The table must have no vectors."""
        if not gone.any():
            return self
        kept = Vocabulary(self.items.ids.filter(~gone))
        attributes = self.attributes.filter(~gone) if self.attributes.columns else self.attributes
        return replace(self, items=kept, attributes=attributes)

    def holds_numbers(self, attribute: str) -> bool | None:
        """Whether an attribute holds numbers, not text; None if there is no such attribute."""
        if attribute not in self.attributes.column_names:
            return None
        return bool(pa.types.is_floating(self.attributes[attribute].type))

    @cached_property
    def quantities(self) -> dict[str, NDArray[np.float64]]:
        """The numbers of each attribute that has them, or whose texts mostly stand for some."""
        found = {}
        for name, column in zip(self.attributes.column_names, self.attributes.columns, strict=True):
            if pa.types.is_floating(column.type):
                found[name] = np.asarray(column)
            elif name != "title" and pa.types.is_string(column.type) and are_quantities(column):
                found[name] = quantities(column)
        return found

    @cached_property
    def dates(self) -> set[str]:
        """The names of the attributes that hold dates."""
        texts = (name for name in self.quantities if not self.holds_numbers(name))
        return {name for name in texts if kind_of(self.attributes[name]) == "dates"}

    def as_read(self, change: _Change) -> _Change:
        """An upsert with its texts read as the table's are: `a, b` among lists, `9,50` as 9.5."""
        values = {name: self._as_read(name, value) for name, value in change.attributes.items()}
        return replace(change, attributes=values)

    def _as_read(self, attribute: str, value: Value) -> Value:
        if attribute in self.dates and isinstance(value, str | float):
            return as_day(value) or value
        if isinstance(value, tuple) and attribute in self._separators_inside_entries:
            texts = [one_as_typed(entry) for entry in value if isinstance(entry, str)]
            return tuple(texts) if len(texts) == len(value) else value
        if not isinstance(value, str) or attribute not in self.attributes.column_names:
            return value
        value = one_as_typed(value)
        if self.holds_numbers(attribute):
            number = quantity(value)
            return value if number is None else number
        if attribute in self._separators_inside_entries:
            return lists.split_entries(value, self._separators_inside_entries[attribute])
        return value

    @cached_property
    def _separators_inside_entries(self) -> dict[str, str]:
        """For each attribute of lists, the separators that occur inside its entries."""
        found = {}
        for name, column in zip(self.attributes.column_names, self.attributes.columns, strict=True):
            if pa.types.is_list(column.type):
                entries = pc.list_flatten(column[:_BLOCK])
                inside = [
                    mark
                    for mark in lists.SEPARATORS
                    if pc.any(pc.match_substring(entries, mark)).as_py()
                ]
                found[name] = "".join(inside)
        return found

    def title(self, item: str) -> str | None:
        """The item's title, if it has one."""
        row = self.items.row(item)
        if row is None or "title" not in self.attributes.column_names:
            return None
        title: str | None = self.attributes["title"][row].as_py()
        return title

    def described(self, rows: Rows, changes: Sequence[str] = ()) -> Iterator[dict[str, Any]]:
        """Yield each row's attributes, overlaid with its JSON in `changes`. The row -1 has none."""
        for start in range(0, len(rows), _BLOCK):
            block = rows[start : start + _BLOCK]
            if self.attributes.columns:
                records = self.attributes.take(pa.array(block, mask=block < 0)).to_pylist()
            else:
                records = [{} for _ in block]
            for place, attributes in enumerate(records, start):
                yield attributes | json.loads(changes[place]) if changes else attributes

    def text_warning(self) -> str | None:
        """A warning, if nothing here tells which items are alike."""
        texts = [name for name in self.attributes.column_names if name not in self.quantities]
        rows = np.arange(0, len(self.items), len(self.items) // _SAMPLE + 1)
        for name in texts:
            if _has_distinguishing_word(self.attributes[name].take(rows).to_pylist()):
                return None
        if self.vector or len(self.items) < _FEWEST_COMPARED:
            return None
        found = f"No word of {', '.join(texts)} tells" if texts else "No column tells"
        return (
            f"The items table has no usable text. {found} which items are alike, so new ones will "
            "be placed badly until they have events. Add titles or categories."
        )

    def parse_warnings(self) -> Iterator[str]:
        """A warning for each mostly numeric attribute in which some texts could not be parsed."""
        for name, numbers in self.quantities.items():
            texts = self.attributes[name].filter(np.isnan(numbers)).drop_null()
            if len(texts):
                yield (
                    f"In the column {name}, {len(texts):,} of the values, such as "
                    f"{str(texts[0])[:40]!r}, are no amount, date or truth like the others. They "
                    "meet no range until they are corrected."
                )

    @cached_property
    def reader(self) -> Reader:
        return Reader.of(self.quantities, self.vector, self.vectors)

    @cached_property
    def terms(self) -> Terms:
        return self.reader.read(self.described(np.arange(len(self.items))), self.vectors)


def _has_distinguishing_word(texts: list[Any]) -> bool:
    """Whether some word is in several of the texts, but not in all."""
    texts_with_word = Counter[int]()
    for text in filter(None, texts):
        texts_with_word.update(set(words(prose(str(text)))))
    return any(1 < count < len(texts) for count in texts_with_word.values())
