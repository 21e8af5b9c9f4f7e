"""An event's effect, such as a like or a return, and which events still count after undos.

A like is any positive event, such as a click or a purchase. Training and serving both call
`standing`, so they agree on what a return, an undo or a dislike takes back.
"""

from enum import IntEnum

import numpy as np

from nearkin.arrays import Mask, Rows


class Effect(IntEnum):
    """The event log and the versions store these numbers. Within a step, they act in this order."""

    LIKE = 0
    SEEN = 1  # the item counts as seen, but not as liked
    DISLIKE = 2
    RETURN = 3  # takes back the pair's latest like of its own `Family`
    UNDO = 4  # takes back the pair's latest event of any kind


def standing(pairs: Rows, effects: Rows, families: Rows | None = None) -> Mask:
    """A mask of the events that still count. They are given oldest first.

    `pairs` has a code for each event's user and item. A return or an undo is removed together with
    the event that it takes back. A dislike that remains removes every other kind of event of its
    pair.
    """
    order = np.argsort(pairs, kind="stable")
    starts_pair = np.diff(pairs[order], prepend=pairs[order[:1]]) != 0
    groups = np.cumsum(starts_pair)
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
    """Which events an undo cancels. Each undo cancels the latest remaining event of its group.

    Think of a stack for each group, where an event pushes and an undo pops. An event was popped if
    the stack is ever lower afterwards than just after its push. Each group's heights are raised
    above the last group's, so that one pass serves all.
    """
    heights = np.cumsum(events.astype(np.int64) - undos) + groups * len(groups)
    lowest_from_here_on = np.minimum.accumulate(heights[::-1])[::-1]
    return np.asarray(events & (lowest_from_here_on < heights))
