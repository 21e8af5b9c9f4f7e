"""Conditions on item attributes. An item without a value meets no condition on it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import TypeAlias


@dataclass(frozen=True)
class Equal:
    """The attribute has this value, or, if it is a list, holds it."""

    attribute: str
    value: str | float


@dataclass(frozen=True)
class OneOf:
    """The attribute has one of these values, or, if it is a list, holds one."""

    attribute: str
    values: tuple[str | float, ...]

    def __post_init__(self) -> None:
        values = [self.values] if isinstance(self.values, str) else self.values
        object.__setattr__(self, "values", tuple(values))  # a filter is a key, so no list


@dataclass(frozen=True)
class Range:
    """The attribute is a number, an amount or a date between these bounds, both included."""

    attribute: str
    minimum: float | date | None = None
    maximum: float | date | None = None

    @property
    def bounds(self) -> tuple[float, float]:
        """A date is its seconds since 1970, and a day counts whole."""
        return _bound(self.minimum, datetime.min), _bound(self.maximum, datetime.max)


@dataclass(frozen=True)
class All:
    filters: tuple[Filter, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "filters", tuple(self.filters))


@dataclass(frozen=True)
class AnyOf:
    filters: tuple[Filter, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "filters", tuple(self.filters))


@dataclass(frozen=True)
class Not:
    filter: Filter


Filter: TypeAlias = Equal | OneOf | Range | All | AnyOf | Not


def _bound(bound: float | date | None, end: datetime) -> float:
    if bound is None:
        return math.inf if end is datetime.max else -math.inf
    if not isinstance(bound, date):
        return bound
    moment = bound if isinstance(bound, datetime) else datetime.combine(bound, end.time())
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
