"""Keeps the choices from logged lists out of the data that a method is tuned and judged on.

A logged list is one that a caller sent to be reranked, and a choice is a user's event on one of its
items. No embedding method can foresee what a caller will list. As these choices are the latest
events, they would fill the held-out data, where a good method would then look no better than a
broken one.
"""

from collections.abc import Sequence

import numpy as np

from nearkin.data.interactions import Interactions
from nearkin.data.reranking import ChosenList
from nearkin.data.weighting import DAY

_FEWEST_OTHERS = 1000  # other events; with fewer the choices stay, or too little is measured
_CLOCK_ERROR = DAY  # by which a caller may date a choice before the list that it came from


def without_logged_choices(log: Interactions, lists: Sequence[ChosenList]) -> Interactions:
    """The log to validate on.

    Every rank (training process) must call it, though only rank 0 has the `lists`.
    """
    users = [one.user for one in lists for _ in one.chosen]
    items = [item for one in lists for item in _chosen_items(one)]
    first_time = min((one.time for one in lists), default=0.0)
    users, items, first_time = log.ranks.agreed((users, items, first_time))
    if not users:
        return log

    user_rows = log.users.rows_of(users)
    item_rows = log.items.rows_of(map(log.items.spelled, items))
    in_log = (user_rows >= 0) & (item_rows >= 0)
    size = np.int64(len(log.items))
    chosen_pairs = user_rows[in_log] * size + item_rows[in_log]
    are_choices = np.isin(log.user * size + log.item, chosen_pairs)
    if log.time is not None:
        are_choices &= log.time >= first_time - _CLOCK_ERROR
    if log.ranks.total(np.count_nonzero(~are_choices)) < _FEWEST_OTHERS:
        return log
    return log.select(~are_choices).aligned()


def _chosen_items(one: ChosenList) -> list[str]:
    ids = one.reranking.candidates.ids
    return [ids[position] for position in one.shown[one.chosen].tolist()]
