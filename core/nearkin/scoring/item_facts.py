"""What is true of an item, whoever asks."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.scoring.clue import Clue
from nearkin.scoring.part import Sizes, checked_array
from nearkin.scoring.people import People
from nearkin.scoring.pool import CANDIDATES, Pool, Votes


@dataclass(frozen=True, eq=False)
class ItemFacts(Clue):
    """A signal of some numbers for each item. Those that lead in the first become candidates."""

    kind = "item-facts"
    relative = False
    facts: Floats  # (items, any)

    def checked(self, sizes: Sizes) -> Self:
        return replace(self, facts=checked_array("facts", self.facts, sizes.items, None))

    def nominate(self, people: People) -> Votes:
        items, count = self._leading, len(people)
        values = 0.3 * self.facts[items, 0] / max(self.facts[items[0], 0], 1e-20)
        whose = np.arange(count).repeat(len(items))
        return Votes(whose, np.tile(items, count), np.tile(values, count))

    def features(self, pool: Pool) -> Floats:
        return np.asarray(
            self.facts[pool.trained].transpose(0, 2, 1) * (pool.trained >= 0)[:, None]
        )

    @cached_property
    def _leading(self) -> Rows:
        return np.argsort(-self.facts[:, 0], kind="stable")[:CANDIDATES]
