"""What is true of an item, whoever asks."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.scoring.part import Sizes, checked_array
from nearkin.scoring.people import People
from nearkin.scoring.pool import Pool
from nearkin.scoring.signal import Signal


@dataclass(frozen=True, eq=False)
class ItemFacts(Signal):
    """A signal of some numbers for each item. Those that lead in the first become candidates."""

    kind = "item-facts"
    relative, pull = False, 0.3
    facts: Floats  # (items, any)

    def checked(self, sizes: Sizes) -> Self:
        return replace(self, facts=checked_array("facts", self.facts, sizes.items, None))

    def scores(self, people: People) -> Floats:
        return np.tile(self.facts[:, 0], (len(people), 1))

    def features(self, pool: Pool) -> Floats:
        return self.facts[pool.items].transpose(0, 2, 1)

    def shares(self, person: People, events: Rows, items: Rows) -> Floats:
        return np.zeros((len(events), len(items)), np.float32)
