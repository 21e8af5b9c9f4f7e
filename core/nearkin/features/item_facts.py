"""A ranker feature of fixed numbers for each item, the same for every user.

A signal plugin computes them in training. The items that are highest in the first column are also
retrieved as candidates. An item that came after training gets zeros.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearkin.arrays import Floats
from nearkin.features.feature import Feature
from nearkin.query.candidate_set import CandidateSet
from nearkin.scoring.part import Sizes, checked_array


@dataclass(frozen=True, eq=False)
class ItemFacts(Feature):
    """A signal of some numbers for each item. Those that lead in the first become candidates."""

    kind = "item-facts"
    facts: Floats  # (items, any)

    def checked(self, sizes: Sizes) -> Self:
        return replace(self, facts=checked_array("facts", self.facts, sizes.items, None))

    def compute(self, candidates: CandidateSet) -> Floats:
        facts = self.facts.take(candidates.items, axis=0, mode="clip")
        facts[candidates.new_places] = 0
        return np.asarray(facts.T)
