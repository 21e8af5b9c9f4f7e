"""Item attributes as ranking sees them: the catalog's, under whatever was set since."""

from collections.abc import Mapping
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Mask, Rows
from nearkin.data.catalog import Catalog
from nearkin.data.vocabulary import Vocabulary
from nearkin.errors import InputError, suggest
from nearkin.ranking.filters import All, AnyOf, Equal, Filter, Not, OneOf, Range

Value: TypeAlias = str | float | tuple[str, ...] | None


class Attributes:
    """Attributes by item row. Rows past those of `items` belong to items added since training."""

    def __init__(self, catalog: Catalog, items: Vocabulary) -> None:
        self._catalog, self._items = catalog, items
        self._changed: dict[str, dict[int, Value]] = {}  # by attribute, then row

    def set(self, row: int, values: Mapping[str, Value]) -> None:
        for attribute, value in values.items():
            self._changed.setdefault(attribute, {})[row] = value

    def adopt(self, row: int, item: str) -> None:
        """Give a new item what the catalog knows of it."""
        place = self._catalog.items.row(item)
        for attribute in self._catalog.attributes.column_names if place is not None else ():
            self.set(row, {attribute: _value(self._catalog.attributes[attribute][place])})

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self._catalog.attributes.column_names, *self._changed]))

    def require(self, attribute: str) -> None:
        if attribute not in (known := self.names):
            raise InputError(f"No item has the attribute {attribute}. {suggest(attribute, known)}")

    def values(self, attribute: str, row: int) -> tuple[str | float, ...]:
        """The item's values: none, one, or those of a list."""
        if row in self._changed.get(attribute, ()):
            return _each(self._changed[attribute][row])
        if attribute in self._catalog.attributes.column_names and row < len(self._items):
            place = self._places[row]
            return _each(_value(self._catalog.attributes[attribute][place])) if place >= 0 else ()
        return ()

    def matching(self, filter: Filter, size: int) -> Mask:
        """Which of the first `size` rows meet the filter."""
        match filter:
            case Not(inner):
                return ~self.matching(inner, size)
            case All(parts):
                masks = [np.ones(size, bool), *(self.matching(part, size) for part in parts)]
                return np.asarray(np.logical_and.reduce(masks))
            case AnyOf(parts):
                masks = [np.zeros(size, bool), *(self.matching(part, size) for part in parts)]
                return np.asarray(np.logical_or.reduce(masks))
            case Equal(attribute, value):
                return self._meeting(OneOf(attribute, (value,)), size)
            case _:
                return self._meeting(filter, size)

    def containing(self, attribute: str, text: str, size: int) -> Mask:
        """Which of the first `size` rows have the text within this attribute's, in any case."""
        mask = np.zeros(size, bool)
        if self._catalog.holds_numbers(attribute) is False:
            met = pc.match_substring(self._catalog.attributes[attribute], text, ignore_case=True)
            mask[: len(self._items)] = np.append(met.fill_null(False), False)[self._places]
        for row, value in self._changed.get(attribute, {}).items():
            mask[row] = any(text.lower() in str(one).lower() for one in _each(value))
        return mask

    def _meeting(self, condition: OneOf | Range, size: int) -> Mask:
        self.require(condition.attribute)
        mask = np.zeros(size, bool)
        if condition.attribute in self._catalog.attributes.column_names:
            met = _column_meets(self._catalog.attributes[condition.attribute], condition)
            mask[: len(self._items)] = np.append(met, False)[self._places]
        for row, value in self._changed.get(condition.attribute, {}).items():
            mask[row] = any(_meets(one, condition) for one in _each(value))
        return mask

    @cached_property
    def _places(self) -> Rows:
        """Each trained item's row in the catalog, or -1."""
        return self._catalog.items.rows(self._items)


def _value(scalar: pa.Scalar) -> Value:
    value: str | float | list[str] | None = scalar.as_py()
    return tuple(value) if isinstance(value, list) else value


def _each(value: Value) -> tuple[str | float, ...]:
    return () if value is None else value if isinstance(value, tuple) else (value,)


def _meets(value: str | float, condition: OneOf | Range) -> bool:
    if isinstance(condition, OneOf):
        return value in condition.values
    low, high = _bounds(condition)
    return not isinstance(value, str) and low <= value <= high


def _bounds(condition: Range) -> tuple[float, float]:
    low, high = condition.minimum, condition.maximum
    return -np.inf if low is None else low, np.inf if high is None else high


def _column_meets(column: pa.ChunkedArray, condition: OneOf | Range) -> Mask:
    if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        owners = np.asarray(pc.list_parent_indices(column))
        met = owners[_column_meets(pc.list_flatten(column), condition)]
        return np.bincount(met, minlength=len(column)) > 0
    numeric = pa.types.is_floating(column.type)
    wanted = condition.values if isinstance(condition, OneOf) else _bounds(condition)
    if any(isinstance(value, str) == numeric for value in wanted):
        holds, other = ("numbers", "text") if numeric else ("text", "numbers")
        raise InputError(
            f"The attribute {condition.attribute} holds {holds}, and the filter compares it with "
            f"{other}. Compare it with {holds}."
        )
    if isinstance(condition, OneOf):
        return np.asarray(pc.is_in(column, pa.array(wanted, column.type)))
    numbers = np.asarray(column)
    return np.asarray((numbers >= wanted[0]) & (numbers <= wanted[1]))
