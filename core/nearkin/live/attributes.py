"""The current attributes of items or users, for filtering and for replies.

Values come from the table that the version was trained with, unless an upsert has replaced them.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Floats, Mask, Rows
from nearkin.cached import cached
from nearkin.data.catalog import Catalog
from nearkin.data.quantities import quantities
from nearkin.data.updates import ItemChange, UserChange
from nearkin.errors import InputError, suggest
from nearkin.query.filters import All, AnyOf, Equal, Filter, Not, OneOf, Range

# Upserted values: one entry per value, or one entry of nulls where the attribute was cleared.
_UPSERTS = pa.schema({"row": pa.int64(), "text": pa.string(), "number": pa.float64()})
_NO_UPSERTS = pa.RecordBatch.from_pylist([], _UPSERTS)
_MOST_REMEMBERED = 1 << 15  # rows, for each attribute

Values = tuple[str | float, ...]


@dataclass(frozen=True, eq=False)
class Attributes:
    """An immutable view by row: the `catalog` table, overlaid with the upserts in `changed`."""

    catalog: Catalog
    places: Rows  # each item's row in the catalog, or -1
    changed: Mapping[str, pa.RecordBatch] = field(default_factory=dict)
    subject: str = "item"  # or "user"

    def with_values(self, changes: Iterable[tuple[int, Mapping[str, Any]]]) -> "Attributes":
        """A copy with these (row, values by attribute) upserts. The vector column is skipped."""
        entries: dict[str, list[dict[str, Any]]] = defaultdict(list)
        for row, values in changes:
            for name, value in values.items():
                if name == self.catalog.vector:
                    continue
                for one in _each(value) or (None,):
                    column = "text" if type(one) is str else "number"
                    entries[name].append({"row": row, column: one})
        changed = dict(self.changed)
        for name, listed in entries.items():
            fresh = pa.RecordBatch.from_pylist(listed, _UPSERTS)
            old = self._upserts(name)
            kept = old.filter(pc.invert(pc.is_in(old["row"], fresh["row"])))
            changed[name] = pa.concat_batches([kept, fresh])
        return replace(self, changed=changed)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.catalog.attributes.column_names, *self.changed]))

    def new_names(self, changes: Iterable[ItemChange | UserChange]) -> list[str]:
        """The attributes in these upserts that are in neither the table nor an earlier upsert."""
        named = {name for change in changes for name in change.attributes}
        return sorted(named - {*self.names, self.catalog.vector})

    def require(self, attribute: str) -> None:
        known = self.names
        if attribute not in known:
            remedy = suggest(attribute, known)
            raise InputError(f"No {self.subject} has the attribute {attribute}. {remedy}")

    def values(self, attribute: str, rows: Rows) -> list[Values]:
        """Each item's values: none, one, or those of a list."""
        wanted = rows.tolist()
        known = self._remembered.setdefault(attribute, {})
        missing = [row for row in wanted if row not in known]
        if missing:
            known.update(zip(missing, self._read(attribute, np.array(missing)), strict=True))
            if len(known) > _MOST_REMEMBERED:
                self._remembered[attribute] = {}
        return [known[row] for row in wanted]

    @cached
    def _remembered(self) -> dict[str, dict[int, Values]]:
        """A cache by attribute and row: the same items recur, and Arrow is slow at small reads."""
        return {}

    def _read(self, attribute: str, rows: Rows) -> list[Values]:
        places = self.places[rows]
        given = pa.nulls(len(rows))
        if attribute in self.catalog.attributes.column_names:
            given = self.catalog.attributes[attribute].take(pa.array(places, mask=places < 0))
        entries = self._upserts(attribute)
        changed = defaultdict[int, tuple[Any, ...]](tuple)
        entries = entries.filter(pc.is_in(entries["row"], pa.array(rows, pa.int64())))
        for row, text, number in zip(*entries.to_pydict().values(), strict=True):
            changed[row] += _each(text) + _each(number)
        both = zip(rows.tolist(), given.to_pylist(), strict=True)
        return [changed.get(row, _each(old)) for row, old in both]

    def matching(self, filter: Filter) -> Mask:
        """Which items meet the filter."""
        match filter:
            case Not(inner):
                return ~self.matching(inner)
            case All(parts):
                return ~self.matching(AnyOf(tuple(map(Not, parts))))
            case AnyOf(parts):
                met = np.zeros(len(self.places), bool)
                for part in parts:
                    met |= self.matching(part)
                return met
            case Equal(attribute, value):
                return self.matching(OneOf(attribute, (value,)))
        self.require(filter.attribute)
        holds_numbers = self.catalog.holds_numbers(filter.attribute)  # None if only upserts have it
        takes_both = not holds_numbers and filter.attribute in self.catalog.quantities  # as "5 kg"
        if holds_numbers is not None and not takes_both:
            _require_comparable(filter, holds_numbers)
        return self.meeting(filter)

    def meeting(self, condition: OneOf | Range) -> Mask:
        """Which items meet one condition. A text that stands for a number counts as one too."""
        name = condition.attribute
        entries = self._upserts(name)
        numbers = self.catalog.quantities.get(name)
        in_catalog = None
        if name in self.catalog.attributes.column_names:
            in_catalog = _has_text(self.catalog.attributes[name], condition)
            in_catalog |= numbers is not None and _has_number(numbers, condition)
        in_upserts = _has_text(entries["text"], condition)
        in_upserts |= _has_number(np.asarray(entries["number"]), condition)
        if len(entries) and _wants_numbers(condition):
            in_upserts |= _has_number(
                quantities(entries["text"], bare=numbers is not None), condition
            )
        return self._overlaid(in_catalog, entries, in_upserts)

    def _upserts(self, attribute: str) -> pa.RecordBatch:
        return self.changed.get(attribute, _NO_UPSERTS)

    def _overlaid(self, in_catalog: Mask | None, entries: pa.RecordBatch, in_upserts: Mask) -> Mask:
        """Combine the table's matches with the upserts' matches. An upserted row's own wins."""
        met = np.zeros(len(self.places), bool)
        rows = np.asarray(entries["row"])
        if in_catalog is not None:
            met = np.append(in_catalog, False)[self.places]
        met[rows] = False
        met[rows[in_upserts]] = True
        return met


def _each(value: Any) -> Values:
    """The values that a cell holds: none, one, or those of a list."""
    if value is None:
        return ()
    return tuple(value) if isinstance(value, list) else (value,)


def _require_comparable(condition: OneOf | Range, numbers: bool) -> None:
    wanted = condition.values if isinstance(condition, OneOf) else (0,)
    if any(isinstance(value, str) == numbers for value in wanted):
        holds, other = ("numbers", "text") if numbers else ("text", "numbers")
        raise InputError(
            f"The attribute {condition.attribute} holds {holds}, and the filter compares it with "
            f"{other}. Compare it with {holds}."
        )


def _wants_numbers(condition: OneOf | Range) -> bool:
    return isinstance(condition, Range) or not all(type(v) is str for v in condition.values)


def _has_text(column: pa.Array | pa.ChunkedArray, condition: OneOf | Range) -> Mask:
    if isinstance(condition, Range) or pa.types.is_floating(column.type):
        return np.zeros(len(column), bool)
    if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        owners = np.asarray(pc.list_parent_indices(column))
        met = owners[_has_text(pc.list_flatten(column), condition)]
        return np.bincount(met, minlength=len(column)) > 0
    wanted = [value for value in condition.values if isinstance(value, str)]
    return np.array(pc.is_in(column, pa.array(wanted, column.type)))


def _has_number(numbers: Floats, condition: OneOf | Range) -> Mask:
    if isinstance(condition, OneOf):
        return np.isin(numbers, [value for value in condition.values if not isinstance(value, str)])
    low, high = condition.bounds
    return np.asarray((low <= numbers) & (numbers <= high))
