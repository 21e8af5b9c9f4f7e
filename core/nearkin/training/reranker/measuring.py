"""How a reranker compares with the caller's own order, on lists that it has not learned from."""

from collections.abc import Callable, Sequence

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.data.list_quality import ListQuality
from nearkin.data.reranking import ChosenList
from nearkin.data.vocabulary import Vocabulary
from nearkin.reranking.reranker import Reranker

_HEAVIEST = 20.0  # the cap on a choice's weight, where one that was shown first weighs 1


def list_quality(
    reranker: Reranker,
    lists: Sequence[ChosenList],
    first_measured: int,
    pull_at: Callable[[Rows], Floats],
) -> ListQuality:
    """The mean reciprocal rank of the chosen items, among those that were shown.

    Choices are weighted by the inverse of their position bias, or the order that was shown would
    always seem best (Joachims et al., 2017).
    """
    ours = []
    theirs = []
    ranks = []
    users = []
    for one in lists[first_measured:]:
        logits = reranker.logits(one.reranking)[one.shown]
        by_logit = np.lexsort((one.shown, -logits)).argsort()
        by_caller = one.shown.argsort().argsort()
        for place in one.chosen.tolist():
            ours.append(1 / (1 + by_logit[place]))
            theirs.append(1 / (1 + by_caller[place]))
            ranks.append(one.reranking.offset + place)
            users.append(one.user)
    weights = np.exp(-pull_at(np.array(ranks))).clip(1, _HEAVIEST)
    weights /= weights.sum()
    leads = np.subtract(ours, theirs)
    lead = float(weights @ leads)
    by_user = np.bincount(Vocabulary.encode(users)[1], weights * (leads - lead))
    return ListQuality(
        lists=len(lists),
        logged=sum(one.was_reranked for one in lists),
        measured=len(lists) - first_measured,
        mrr=float(weights @ ours),
        callers_mrr=float(weights @ theirs),
        lead_error=float(np.linalg.norm(by_user)),
    )
