"""Adjusts the logits of items added after training, which the ranker's network cannot judge.

The "method" is the embedding method that the model was trained with. A new item's `shrinkage` is
the weight, from 0 to 1, that its users so far have in its vector. At 0 the item is "unproven".
"""

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.query.candidate_set import CandidateSet

_FALL_POWER = 4  # of the shrinkage, which is below 1, so that a fall needs more users than a rise
_MOST_UNPROVEN_ODDS = 0.1  # their total probability, over that of all the other candidates


def unfamiliar_places(candidates: CandidateSet) -> Rows:
    """The indexes of the new candidates that are not in the user's history.

    The user's own items are left out because a repeat says more than an item's age.
    """
    are_unfamiliar = candidates.are_new.copy()
    # `columns` maps an item's row to its index among the candidates, or to -1 if it is not one.
    own = candidates.columns[candidates.query.user.history.items]
    are_unfamiliar[own[own >= 0]] = False
    return are_unfamiliar.nonzero()[0]


def hold_back(logits: Floats, unproven: Rows) -> None:
    """Cap the combined odds of the `unproven` candidates, so that they cannot fill a list."""
    if len(unproven) in (0, len(logits)):
        return
    others = np.delete(logits, unproven)
    log_odds = np.logaddexp.reduce(logits[unproven]) - np.logaddexp.reduce(others)
    logits[unproven] -= max(log_odds - np.log(_MOST_UNPROVEN_ODDS), 0)


def judge_by_method(candidates: CandidateSet, new: Rows, logits: Floats, shrinkage: Floats) -> None:
    """Move these new items towards the logit that lies at their rank by the method's own score.

    This is for a ranker that has not learned to judge new items by live features, which count the
    events recorded since training. Then only the method's vector tells of a new item's users. With
    few users the method is the worse judge, so an item falls more slowly than it rises.
    """
    if not np.count_nonzero(shrinkage) or len(candidates.new_places) == len(logits):
        return
    trained = ~candidates.are_new
    rising_scores = np.sort(candidates.method_scores[trained])
    rising_logits = np.sort(logits[trained])
    beaten = rising_scores.searchsorted(candidates.method_scores[new], "right")
    gaps = rising_logits[np.maximum(beaten - 1, 0)] - logits[new]
    logits[new] += gaps * np.where(gaps < 0, shrinkage**_FALL_POWER, shrinkage)
