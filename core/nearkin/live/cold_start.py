"""Cold-start vectors: keys (item vectors) for items added after training.

A new item's key is folded in from the query vectors of its first users. If the model can predict
keys from text, the two are blended. The users' weight in the blend is called the shrinkage, and it
grows with their number.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.arrays import Floats, Mask, Rows
from nearkin.data.histories import Histories
from nearkin.data.sorting import rank_in_group, starts_of
from nearkin.scoring.cold_start import KeysFromText, KeysFromUsers
from nearkin.trained.model import TrainedModel

_FIRST_USERS = 32  # only their queries are summed, so a popular item costs no more than another
_USERS_FOR_HALF_WEIGHT = 6  # with this many users, their key has half the weight in the blend


@dataclass(frozen=True, eq=False)
class ColdStart:
    """The keys and the running totals of the new items that have users, sorted by item row."""

    placed: KeysFromUsers  # the items, and their keys
    users: Rows  # how many users each item has
    sums: Floats  # (items, dim + 1): the sum of its first users' queries, and how many had one

    @classmethod
    def none(cls, model: TrainedModel) -> Self:
        placed = KeysFromUsers.none(model.score.match.keys.shape[1])
        return cls(placed, np.empty(0, np.int64), placed.keys)

    def after(
        self,
        items: Rows,
        user_rows: Rows,
        earlier_items: Rows,
        model: TrainedModel,
        from_text: KeysFromText,
    ) -> Self:
        """A copy that counts one more user for each entry of `items`, in order.

        For each such user, `user_rows` has their trained row or -1, and `earlier_items` has a row
        of the items that they had just before.
        """
        grown = self._including(items)
        places = grown.placed.items.searchsorted(items)
        users = grown.users + np.bincount(places, minlength=len(grown.users))

        # Add the queries of those who are among their item's first users.
        users_before = grown.users[places] + rank_in_group(places)
        are_early = users_before < _FIRST_USERS
        sums = grown.sums
        if are_early.any():
            queries = _user_queries(model, user_rows[are_early], earlier_items[are_early])
            sums = sums.copy()
            np.add.at(sums, places[are_early], queries)

        # Compute a key again only where its rounded number of users has changed.
        touched = np.unique(places)
        stale = touched[_rounded(users[touched]) != _rounded(grown.users[touched])]
        return type(self)(grown.placed, users, sums)._with_keys(stale, model, from_text)

    def with_texts(self, changed: Rows, model: TrainedModel, from_text: KeysFromText) -> Self:
        """A copy with the keys of the `changed` items recomputed from their new texts."""
        _, places = self.placed.find(changed)
        return self._with_keys(places, model, from_text)

    def _including(self, items: Rows) -> Self:
        """A copy with a blank entry for each of these items that has no entry yet."""
        placed = self.placed
        have_entry, _ = placed.find(items)
        new = np.unique(items[~have_entry])
        if not len(new):
            return self
        at = placed.items.searchsorted(new)
        placed = KeysFromUsers(
            np.insert(placed.items, at, new),
            np.insert(placed.keys, at, 0, axis=0),
            np.insert(placed.shrinkage, at, 0),
        )
        users = np.insert(self.users, at, 0)
        sums = np.insert(self.sums, at, 0, axis=0)
        return type(self)(placed, users, sums)

    def _with_keys(self, stale: Rows, model: TrainedModel, from_text: KeysFromText) -> Self:
        """A copy with the keys and the shrinkage recomputed at the indexes `stale`."""
        if not len(stale):
            return self
        users = _rounded(self.users[stale])
        scale = np.maximum(users / _FIRST_USERS, 1)  # from the first users' sums to all users'
        sums = self.sums[stale] * scale[:, None]
        query_counts = sums[:, -1]
        keys = model.item_fold_in(sums[:, :-1], query_counts)
        shrinkage = np.ones(len(stale), np.float32)
        if model.text_keys is not None:
            shrinkage = (users / (users + _USERS_FOR_HALF_WEIGHT)).astype(np.float32)
            average = model.text_keys.offset
            have_queries = query_counts[:, None] > 0
            by_users = np.where(have_queries, _at_least_average(average, keys, model), keys)
            by_text = from_text.of(self.placed.items[stale])
            keys = _blended(average, by_users, by_text, shrinkage)
        elif model.ranker is not None and model.ranker.follows_new_items:
            # Such a ranker boosts an item on its first click, which one person could exploit.
            shrinkage[users == 1] = 0

        earlier = self.placed
        placed = KeysFromUsers(earlier.items, earlier.keys.copy(), earlier.shrinkage.copy())
        placed.keys[stale] = keys
        placed.shrinkage[stale] = shrinkage
        return type(self)(placed, self.users, self.sums)


def _blended(average: Floats, by_users: Floats, by_text: Floats, shrinkage: Floats) -> Floats:
    """The average item's key, plus what the users and the text each add to it.

    The text gives way more slowly than the users take over.
    """
    user_weight = shrinkage[:, None]
    text_weight = 1 - user_weight**2
    return average + user_weight * (by_users - average) + text_weight * (by_text - average)


def _rounded(users: Rows) -> Rows:
    """Round counts above `_FIRST_USERS` down to a power of two, so that keys change rarely."""
    doublings = np.log2(np.maximum(users, 1)).astype(np.int64)
    return np.where(users <= _FIRST_USERS, users, 1 << doublings)


def _user_queries(model: TrainedModel, user_rows: Rows, earlier_items: Rows) -> Floats:
    """(users, dim + 1): each user's query vector and then 1, or all zeros if they have none.

    An untrained user's query is folded in from the trained items among their `earlier_items`.
    """
    match = model.score.match
    queries = np.zeros((len(user_rows), match.keys.shape[1] + 1), np.float32)
    are_trained = user_rows >= 0
    if are_trained.any():
        queries[are_trained, :-1] = model.queries(user_rows[are_trained])

    oldest_first = earlier_items[:, ::-1]
    are_trained_items = (oldest_first >= 0) & (oldest_first < len(match.keys))
    are_read = are_trained_items & ~are_trained[:, None]
    are_folded_in = are_read.any(axis=1)
    if are_folded_in.any():
        histories = _as_histories(oldest_first[are_folded_in], are_read[are_folded_in])
        queries[are_folded_in, :-1] = match.encode(histories)
    queries[:, -1] = are_trained | are_folded_in
    return queries


def _as_histories(items_by_user: Rows, are_kept: Mask) -> Histories:
    """A history for each row of items: the kept ones, each as a step of its own."""
    owners, _ = are_kept.nonzero()
    items = items_by_user[are_kept]
    starts = starts_of(owners, len(items_by_user))
    weights = np.ones(len(items), np.float32)
    return Histories(starts, items, weights, steps=np.arange(len(items)))


def _at_least_average(average: Floats, keys: Floats, model: TrainedModel) -> Floats:
    """Raise each key's length and its bias (the last column) to at least the average item's.

    By its text a new item starts as an average item, and its first few users must not make it look
    like a rare one.
    """
    lengths = np.linalg.norm(keys[:, :-1], axis=1, keepdims=True) + np.float32(1e-20)
    longer = keys[:, :-1] * np.maximum(1, model.mean_key_length / lengths)
    return np.column_stack([longer, np.maximum(keys[:, -1], average[-1])])
