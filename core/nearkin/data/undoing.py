"""Applies dislikes, returns and undos to a training log, removing the likes that they cancel.

A like is a positive event, such as a purchase. The other events lie in the log's `marks`. The rule
for what cancels what is `effects.standing`, which serving uses too.
"""

from dataclasses import replace

import numpy as np

from nearkin.arrays import Mask, Rows
from nearkin.data.effects import Effect, standing
from nearkin.data.interactions import Interactions
from nearkin.errors import InputError


def apply_undos(log: Interactions) -> Interactions:
    """The log without cancelled or disliked likes, and with only the marks that still stand."""
    marks = log.marks
    if marks is None or (marks.effects <= Effect.SEEN).all():
        return log
    # Only the likes of a pair with a dislike, a return or an undo can be cancelled.
    cancelling = marks.select(marks.effects > Effect.SEEN)
    users = log.users.rows(cancelling.users)[cancelling.user]
    items = log.items.rows(cancelling.items)[cancelling.item]
    at_risk = np.isin(_pairs(log.user, log.item), _pairs(users, items))
    stands = _standing(log.select(at_risk).plus(marks))
    like_stands, mark_stands = np.split(stands, [-len(marks)])
    kept = ~at_risk
    kept[at_risk] = like_stands
    if not kept.any():
        raise InputError("Every event was taken back or disliked. Check --event-effect.")
    return replace(log.select(kept), marks=marks.select(mark_stands) or None)


def _standing(events: Interactions) -> Mask:
    """`standing`, for events in any order."""
    effects = events.effects
    families = np.zeros_like(effects)
    if events.type is not None:
        families = events.weighting.families(events.type, effects)
    order = np.lexsort((families, events.weight, effects, *reversed(events.moments)))
    pairs = _pairs(events.user, events.item)
    stands = np.empty(len(events), bool)
    stands[order] = standing(pairs[order], effects[order], families[order])
    return stands


def _pairs(users: Rows, items: Rows) -> Rows:
    """One int64 key for each (user, item) pair. It is negative where either is -1."""
    return users.astype(np.int64) << 32 | items
