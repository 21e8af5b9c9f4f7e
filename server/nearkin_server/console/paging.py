"""Splits the console's long lists, such as those of items, users and jobs, into numbered pages."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")

PAGE_LENGTH = 48


@dataclass(frozen=True)
class Page(Generic[T]):
    rows: Sequence[T]
    number: int  # from 1
    start: int  # how many rows come before it
    total: int

    @property
    def end(self) -> int:
        return self.start + len(self.rows)


def page_of(
    total: int, number: int, rows: Callable[[slice], Sequence[T]], length: int = PAGE_LENGTH
) -> Page[T]:
    """Page `number` of a list of `total` rows. `rows` makes the rows of just that page.

    A number past the end gives the last page, since a list can shrink after its link was made.
    """
    number = max(1, min(number, math.ceil(total / length)))
    start = (number - 1) * length
    return Page(rows(slice(start, start + length)), number, start, total)
