"""Explains a recommended item by the items of the user's history that led to it.

Each retriever says how much each history item (a "cause") added to each listed item's score. The
causes with the largest sums become the reply's `because`.
"""

from collections.abc import Iterable

import numpy as np

from nearkin.arrays import Mask, Rows
from nearkin.query.query import Query
from nearkin.retrievers.retriever import Retriever

_MOST_REASONS = 3  # for one listed item
_WEAKEST = 0.4  # the weakest reason given, as a share of the item's strongest
# How many history items are considered: as many as give this many pairs with the listed items,
# within the two bounds.
_MOST_PAIRS = 100_000
_FEWEST_CAUSES = 200
_MOST_CAUSES = 2000


def reasons(retrievers: Iterable[Retriever], query: Query, items: Rows, shown: Mask) -> list[Rows]:
    """For each item, the history items that contributed most. Hidden items are never given."""
    causes = _latest_distinct(query.user.history.items, shown, len(items))
    total = np.zeros((len(causes), len(items)), np.float32)
    for retriever in retrievers if total.size else ():
        shares = retriever.reasons(query, causes, items)
        if shares is not None:
            total += shares
    strongest = np.argsort(-total, axis=0, kind="stable")[:_MOST_REASONS].T
    counts = (total > _WEAKEST * total.max(axis=0, initial=0)).sum(axis=0)
    return [causes[places[:count]] for places, count in zip(strongest, counts, strict=True)]


def _latest_distinct(history: Rows, shown: Mask, listed: int) -> Rows:
    """The history's latest distinct shown items, oldest first. A longer list gets fewer."""
    most = min(max(_MOST_PAIRS // max(listed, 1), _FEWEST_CAUSES), _MOST_CAUSES)
    latest_first = history[shown[history]][::-1].tolist()
    distinct = list(dict.fromkeys(latest_first))[:most]
    return np.array(distinct[::-1], np.int64)
