"""What users have only seen, or have disliked, as a version keeps it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearkin.data.effects import standing
from nearkin.data.histories import Histories
from nearkin.data.interactions import Interactions
from nearkin.data.vocabulary import Vocabulary
from nearkin.scoring.part import Part, Sizes


@dataclass(frozen=True, eq=False)
class Marks(Part):
    """It has ids of its own, since nobody may have liked the item, and the user nothing."""

    kind = "marks"
    users: Vocabulary
    items: Vocabulary
    events: Histories  # with effects

    @classmethod
    def of(cls, marks: Interactions) -> Self:
        plain = Interactions(marks.users, marks.items, marks.user, marks.item, marks.weight)
        events = Histories.of(replace(plain, effect=marks.effects))
        return cls(marks.users, marks.items, replace(events, steps=None))

    def checked(self, sizes: Sizes) -> Self:
        return self


def after_effects(*parts: Histories) -> list[Histories]:
    """What stands of each part of some people's histories. The parts are oldest first."""
    pairs = np.concatenate([part.people.astype(np.int64) << 32 | part.items for part in parts])
    effects = [np.zeros(len(p.items), np.int8) if p.effects is None else p.effects for p in parts]
    ends = np.cumsum([len(part.items) for part in parts[:-1]])
    stands = np.split(standing(pairs, np.concatenate(effects)), ends)
    return [part.where(own) for part, own in zip(parts, stands, strict=True)]
