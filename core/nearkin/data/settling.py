"""What the rows that are no likes take from a log."""

from dataclasses import replace

import numpy as np

from nearkin.arrays import Rows
from nearkin.data.effects import Effect, standing
from nearkin.data.interactions import Interactions
from nearkin.errors import InputError


def settled(log: Interactions) -> Interactions:
    """Without what was taken back or disliked. The marks left are those that count as such."""
    if (marks := log.marks) is None or (marks.effects <= Effect.SEEN).all():
        return log
    strong = marks.select(marks.effects > Effect.SEEN)
    users, items = log.users.rows(strong.users), log.items.rows(strong.items)
    touched = np.isin(_pairs(log.user, log.item), _pairs(users[strong.user], items[strong.item]))
    both = log.select(touched).plus(marks)
    order = np.lexsort((both.weight, both.effects, *reversed(both.moments)))
    stands, kept = np.empty(len(both), bool), ~touched
    stands[order] = standing(_pairs(both.user, both.item)[order], both.effects[order])
    kept[touched] = stands[: -len(marks)]
    if not kept.any():
        raise InputError("Every event was taken back or disliked. Check --event-effect.")
    return replace(log.select(kept), marks=marks.select(stands[-len(marks) :]) or None)


def _pairs(users: Rows, items: Rows) -> Rows:
    """Below zero where either is -1."""
    return users.astype(np.int64) << 32 | items
