"""A list of items that a caller sends to be reranked, such as a search engine's results.

The list comes from outside, so its ids and values are checked here, once.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from nearkin.arrays import Floats
from nearkin.data.ids import SURELY_SHORT, check_length
from nearkin.data.read_options import MOST_VALUES
from nearkin.errors import InputError

MOST_CANDIDATES = 1000  # in one list
LARGEST_VALUE = 1e30  # the largest magnitude of a candidate's value, such as its price
_LONGEST_NAME = 64  # characters in the name of a value


@dataclass(frozen=True, eq=False)
class CandidateList:
    """Distinct ids in the caller's order, with numbers such as each one's price."""

    ids: Sequence[str]
    values: Mapping[str, Floats] = field(default_factory=dict)  # float64; NaN where one has none

    def __post_init__(self) -> None:
        if len(self.ids) > MOST_CANDIDATES:
            raise InputError(
                f"candidates has {len(self.ids):,} entries, and the limit is "
                f"{MOST_CANDIDATES:,}. Send the first of them."
            )
        if len(set(self.ids)) < len(self.ids):
            [(repeated, _)] = Counter(self.ids).most_common(1)
            raise InputError(f"candidates has the id {repeated!r} more than once. Send each once.")
        for name, values in self.values.items():
            if len(values) != len(self.ids):
                raise InputError(
                    f"There are {len(self.ids)} candidates and {len(values)} values of {name}. "
                    "Give one for each."
                )

    @classmethod
    def of(cls, ids: Sequence[str], values: Sequence[Mapping[str, float]]) -> Self:
        """Build a list from each candidate's values by name, which may be missing but not NaN."""
        _check_ids(ids)
        total = sum(map(len, values))
        columns = _columns(values, values[0]) if total else {}
        # Usually the first candidate has every name, which spares a pass over all of them.
        in_columns = sum(len(ids) - column.count(None) for column in columns.values())
        if total > in_columns:
            columns = _columns(values, {name for of_candidate in values for name in of_candidate})
        return cls(ids, {name: _numbers(name, column) for name, column in columns.items()})

    def __len__(self) -> int:
        return len(self.ids)


def _check_ids(ids: Sequence[str]) -> None:
    if all(ids) and "\0" not in "".join(ids) and max(map(len, ids), default=0) <= SURELY_SHORT:
        return  # the quick check passed; the loop below only finds which id is at fault
    for place, item in enumerate(ids):
        if not item:
            raise InputError(f"candidates[{place}].id is empty. Give an id.")
        if "\0" in item:
            raise InputError(f"candidates[{place}].id holds the character NUL. Remove it.")
        check_length(f"candidates[{place}].id", item)


def _columns(
    values: Sequence[Mapping[str, float]], names: Collection[str]
) -> dict[str, list[float | None]]:
    if len(names) > MOST_VALUES:
        raise InputError(
            f"candidates has values of {len(names):,} names, and the limit is {MOST_VALUES}. "
            "Send fewer."
        )
    if not all(0 < len(name) <= _LONGEST_NAME for name in names):
        raise InputError(f"candidates must name each value, in 1 to {_LONGEST_NAME} characters.")
    return {name: [of_candidate.get(name) for of_candidate in values] for name in sorted(names)}


def _numbers(name: str, column: list[float | None]) -> Floats:
    try:
        numbers = np.array(column, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"candidates has a value of {name} that is no number.") from None
    is_in_range = np.abs(numbers) <= LARGEST_VALUE  # false for NaN, which None has become
    for place in (~is_in_range).nonzero()[0].tolist():
        if column[place] is not None:
            raise InputError(
                f"candidates[{place}].values.{name} is {numbers[place]:g}. Give a number within "
                f"±{LARGEST_VALUE:g}, or leave out a value that is unknown."
            )
    return numbers
