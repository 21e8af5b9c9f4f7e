"""Logits for the items that came after training, where the main network cannot judge them."""

import numpy as np

from nearkin.arrays import Floats, Mask
from nearkin.query.candidate_set import CandidateSet

_MOST_UNPROVEN_ODDS = 0.1


def shared_out(logits: Floats, preferences: Floats) -> Floats:
    """The chance that these items have together, shared among them by other logits."""
    level = np.logaddexp.reduce(logits) - np.logaddexp.reduce(preferences)
    return np.asarray(preferences + level)


def held_back(logits: Floats, unproven: Mask) -> Floats:
    """The unproven items get a small chance together, so that many of them cannot fill a list."""
    if unproven.all() or not unproven.any():
        return logits
    log_odds = np.logaddexp.reduce(logits[unproven]) - np.logaddexp.reduce(logits[~unproven])
    logits[unproven] -= max(log_odds - np.log(_MOST_UNPROVEN_ODDS), 0)
    return logits


def judged_by_method(candidates: CandidateSet, logits: Floats, shrinkage: Floats) -> Floats:
    """Move each new item towards the logit that lies at its rank by the method's own score.

    Without live features, only the method's vector knows of a new item's users. With few users the
    method is the worse judge, so an item falls more slowly than it rises.
    """
    moving = (candidates.are_new & (shrinkage > 0)).nonzero()[0]
    trained = ~candidates.are_new
    if not len(moving) or not trained.any():
        return logits
    rising_scores = np.sort(candidates.method_scores[trained])
    rising_logits = np.sort(logits[trained])
    beaten = rising_scores.searchsorted(candidates.method_scores[moving], "right")
    gaps = rising_logits[np.maximum(beaten - 1, 0)] - logits[moving]
    logits[moving] += gaps * np.where(gaps < 0, shrinkage[moving] ** 4, shrinkage[moving])
    return logits
