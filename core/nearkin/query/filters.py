"""Conditions on item attributes. An item without a value meets no condition on it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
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
        object.__setattr__(self, "values", tuple(values))  # caches hash a filter, so it has no list


@dataclass(frozen=True)
class Range:
    """The attribute is a number, an amount or a date between these bounds, both included."""

    attribute: str
    minimum: float | date | None = None
    maximum: float | date | None = None

    @property
    def bounds(self) -> tuple[float, float]:
        """The bounds as numbers. A date is its seconds since 1970, and a day counts whole."""
        low = -math.inf if self.minimum is None else _as_number(self.minimum, time.min)
        high = math.inf if self.maximum is None else _as_number(self.maximum, time.max)
        return low, high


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


def _as_number(bound: float | date, time_of_day: time) -> float:
    return epoch_seconds(bound, time_of_day) if isinstance(bound, date) else bound


def epoch_seconds(moment: date, time_of_day: time = time.min) -> float:
    """A plain date is taken at `time_of_day`, and a time without a zone is taken as UTC."""
    exact = moment if isinstance(moment, datetime) else datetime.combine(moment, time_of_day)
    return exact.replace(tzinfo=exact.tzinfo or UTC).timestamp()
