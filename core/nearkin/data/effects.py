"""What a row means where it is no like, and which rows the undos leave standing."""

from enum import IntEnum

import numpy as np

from nearkin.arrays import Mask, Rows


class Effect(IntEnum):
    """The event log and the versions store these numbers. Within a step, they act in this order."""

    LIKE = 0
    SEEN = 1  # and no more
    DISLIKE = 2
    RETURN = 3  # takes back the pair's latest like of its own `Family`
    UNDO = 4  # takes back the pair's latest event of any kind


def standing(pairs: Rows, effects: Rows, families: Rows | None = None) -> Mask:
    """Which of these events, oldest first, still count. `pairs` tells each one's user and item.

    An undo goes with what it takes back, and a dislike that stands is all that is left of its pair.
    """
    order = np.argsort(pairs, kind="stable")
    groups = np.cumsum(np.diff(pairs[order], prepend=pairs[order[:1]]) != 0)
    effects = effects[order]
    families = np.zeros_like(effects) if families is None else families[order]
    stands = effects < Effect.RETURN
    likes = effects == Effect.LIKE
    returns = effects == Effect.RETURN
    for family in np.unique(families[returns]):
        related = families == family
        stands &= ~_taken_back(groups, likes & related, returns & related)
    stands &= ~_taken_back(groups, stands, effects == Effect.UNDO)
    dislikes = stands & (effects == Effect.DISLIKE)
    stands &= dislikes | ~np.isin(groups, groups[dislikes])
    return np.asarray(stands[np.argsort(order)])


def _taken_back(groups: Rows, events: Mask, undos: Mask) -> Mask:
    """In a group's stack, an event is gone if the stack ever gets lower than it left it."""
    heights = np.cumsum(events.astype(np.int64) - undos) + groups * len(groups)
    return np.asarray(events & (np.minimum.accumulate(heights[::-1])[::-1] < heights))
