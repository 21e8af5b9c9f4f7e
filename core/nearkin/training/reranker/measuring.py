"""How a reranker compares with the caller's own order, on lists that it has not learned from.

The reranker orders a list that a caller sends. `fit.py` measures it here, and the result decides
whether it is kept.
"""

from collections.abc import Callable, Sequence

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.data.list_quality import ListQuality
from nearkin.data.reranking import ChosenList
from nearkin.data.vocabulary import Vocabulary
from nearkin.reranking.reranker import UNTRAINED, Reranker

_HEAVIEST = 20.0  # the cap on a choice's weight, where one that was shown first weighs 1


def list_quality(
    reranker: Reranker,
    lists: Sequence[ChosenList],
    first_measured: int,
    pull_at: Callable[[Rows], Floats],
) -> ListQuality:
    """The mean reciprocal rank of the chosen items, among those that were shown.

    Choices are weighted by the inverse of their position bias, or the order that was shown would
    always seem best (Joachims et al., 2017). `pull_at` gives that bias, as a logit, for positions.
    """
    measured = lists[first_measured:]
    ranks = np.concatenate([one.reranking.offset + one.chosen for one in measured])
    weights = np.exp(-pull_at(ranks)).clip(1, _HEAVIEST)
    weights /= weights.sum()
    ours = _reciprocal_ranks(reranker, measured)
    callers = _reciprocal_ranks(None, measured)

    # One user's choices are not independent, so the standard error sums each user's first.
    leads = ours - callers
    _, users = Vocabulary.encode([one.user for one in measured for _ in one.chosen])
    by_user = np.bincount(users, weights * (leads - weights @ leads))
    return ListQuality(
        lists=len(lists),
        logged=sum(one.was_reranked for one in lists),
        measured=len(measured),
        mrr=float(weights @ ours),
        callers_mrr=float(weights @ callers),
        lead_error=float(np.linalg.norm(by_user)),
        untrained_mrr=float(weights @ _reciprocal_ranks(UNTRAINED, measured)),
    )


def _reciprocal_ranks(reranker: Reranker | None, lists: Sequence[ChosenList]) -> Floats:
    """Of each chosen item in the reranker's order, or without one in the caller's."""
    ranks = []
    for one in lists:
        logits: Floats = np.zeros(len(one.shown))
        if reranker is not None:
            logits = reranker.logits(one.reranking)[one.shown]
        best_first = np.lexsort((one.shown, -logits))
        ranks.append(best_first.argsort()[one.chosen])
    return np.asarray(1 / (1 + np.concatenate(ranks)))
