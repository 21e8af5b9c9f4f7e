"""Conditions on item attributes. An item without a value meets no condition on it."""

from __future__ import annotations

from dataclasses import dataclass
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
    """The attribute is a number between these bounds, both included."""

    attribute: str
    minimum: float | None = None
    maximum: float | None = None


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
