"""Negative feedback as a version stores it: the items that users only saw, or disliked.

These events are kept apart from the likes that the model is trained on. `live/users.py` joins them
with a user's other events, so that such items can be kept out of the user's lists. An event's
"effect" says whether it is a like, a mere sighting, a dislike, a return or an undo.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearkin.arrays import Rows
from nearkin.data.effects import standing
from nearkin.data.histories import Histories
from nearkin.data.interactions import Interactions
from nearkin.data.vocabulary import Vocabulary
from nearkin.data.weighting import Weighting
from nearkin.scoring.part import Part


@dataclass(frozen=True, eq=False)
class NegativeFeedback(Part):
    """Has its own vocabularies, since its users and items may have no positive event."""

    kind = "marks"
    users: Vocabulary
    items: Vocabulary
    events: Histories  # with effects

    @classmethod
    def of(cls, marks: Interactions) -> Self:
        plain = Interactions(marks.users, marks.items, marks.user, marks.item, marks.weight)
        events = Histories.of(replace(plain, effect=marks.effects))
        return cls(marks.users, marks.items, replace(events, steps=None))


def after_effects(weighting: Weighting, *parts: Histories) -> list[Histories]:
    """Each part of the histories without the events that an effect, such as an undo, cancels.

    The parts hold the same users, and are given oldest first.
    """
    pairs = np.concatenate([part.people.astype(np.int64) << 32 | part.items for part in parts])
    effects = [np.zeros(len(p.items), np.int8) if p.effects is None else p.effects for p in parts]
    families = [_families(part, weighting) for part in parts]
    stands = standing(pairs, np.concatenate(effects), np.concatenate(families))
    ends = np.cumsum([len(part.items) for part in parts[:-1]])
    return [part.where(own) for part, own in zip(parts, np.split(stands, ends), strict=True)]


def _families(events: Histories, weighting: Weighting) -> Rows:
    """Each event's family of types, such as purchases. A return cancels only within its family."""
    if events.families is not None:
        return events.families
    if events.types is None:
        return np.full(len(events.items), weighting.family_of(None), np.int8)
    return np.array([weighting.family_of(name) for name in events.type_names])[events.types]
