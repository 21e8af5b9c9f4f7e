"""A list that the caller already has, such as a search engine's results."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from nearkin.arrays import Floats
from nearkin.errors import InputError

MOST_CANDIDATES = 1000
MOST_VALUES = 16  # names of values in one list
LARGEST_VALUE = 1e30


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
        if len(self.values) > MOST_VALUES:
            raise InputError(
                f"candidates has values of {len(self.values)} names, and the limit is "
                f"{MOST_VALUES}. Send fewer."
            )
        for name, values in self.values.items():
            if len(values) != len(self.ids):
                raise InputError(
                    f"There are {len(self.ids)} candidates and {len(values)} values of {name}. "
                    "Give one for each."
                )
            if (np.abs(values) > LARGEST_VALUE).any():
                raise InputError(f"A value of {name} is beyond ±{LARGEST_VALUE:g}. Scale them.")

    def __len__(self) -> int:
        return len(self.ids)
