"""Cold-start vectors: keys (item vectors) for items added after training.

A new item's key is folded in from the query vectors of its first users. If the model can predict
keys from text, the two are blended, and the users weigh more as their number grows.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.data.histories import Histories
from nearkin.data.sorting import rank_in_group, starts_of
from nearkin.scoring.cold_start import KeysFromText, KeysFromUsers
from nearkin.trained.model import TrainedModel

_FIRST_USERS = 32  # they stand for all of an item's users, so a further event costs the same
_USERS_WORTH_A_TEXT = 6


@dataclass(frozen=True, eq=False)
class ColdStart:
    """The keys and the running totals of the new items that have users, sorted by item row."""

    placed: KeysFromUsers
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
        are_early = grown.users[places] + rank_in_group(places) < _FIRST_USERS
        users = grown.users + np.bincount(places, minlength=len(grown.users))
        sums = grown.sums
        if are_early.any():
            queries = _queries(model, user_rows[are_early], earlier_items[are_early])
            sums = sums.copy()
            np.add.at(sums, places[are_early], queries)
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
        new = np.unique(items[~placed.find(items)[0]])
        if not len(new):
            return self
        at = placed.items.searchsorted(new)
        placed = KeysFromUsers(
            np.insert(placed.items, at, new),
            np.insert(placed.keys, at, 0, axis=0),
            np.insert(placed.shrinkage, at, 0),
        )
        return type(self)(placed, np.insert(self.users, at, 0), np.insert(self.sums, at, 0, axis=0))

    def _with_keys(self, stale: Rows, model: TrainedModel, from_text: KeysFromText) -> Self:
        """A copy with the keys and the shrinkage recomputed at the indexes `stale`."""
        if not len(stale):
            return self
        users = _rounded(self.users[stale])
        sums = self.sums[stale] * np.maximum(users / _FIRST_USERS, 1)[:, None]
        keys = model.item_fold_in(sums[:, :-1], sums[:, -1])
        shrinkage = np.ones(len(stale), np.float32)
        if model.text_keys is not None:
            shrinkage = (users / (users + _USERS_WORTH_A_TEXT)).astype(np.float32)
            average = model.text_keys.offset
            by_text = from_text.of(self.placed.items[stale])
            by_users = np.where(sums[:, -1:] > 0, _no_rarer_than(average, keys, model), keys)
            weight = shrinkage[:, None]
            keys = average + weight * (by_users - average) + (1 - weight**2) * (by_text - average)
        elif model.ranker is not None and model.ranker.follows_new_items:
            # Such a ranker boosts an item on its first click, which one person could exploit.
            shrinkage[users == 1] = 0
        placed = self.placed
        placed = KeysFromUsers(placed.items, placed.keys.copy(), placed.shrinkage.copy())
        placed.keys[stale] = keys
        placed.shrinkage[stale] = shrinkage
        return type(self)(placed, self.users, self.sums)


def _rounded(users: Rows) -> Rows:
    """Round counts above `_FIRST_USERS` down to a power of two, so that keys change rarely."""
    doublings = np.log2(np.maximum(users, 1)).astype(np.int64)
    return np.where(users <= _FIRST_USERS, users, 1 << doublings)


def _queries(model: TrainedModel, user_rows: Rows, earlier_items: Rows) -> Floats:
    """(users, dim + 1): each user's query vector and then 1, or all zeros if they have none.

    An untrained user's query is folded in from the trained items among their `earlier_items`.
    """
    match = model.score.match
    queries = np.zeros((len(user_rows), match.keys.shape[1] + 1), np.float32)
    trained = user_rows >= 0
    if trained.any():
        queries[trained, :-1] = model.queries(user_rows[trained])
    oldest_first = earlier_items[:, ::-1]
    readable = (oldest_first >= 0) & (oldest_first < len(match.keys)) & ~trained[:, None]
    folded = readable.any(axis=1)
    if folded.any():
        owners, _ = readable[folded].nonzero()
        items = oldest_first[readable]
        starts = starts_of(owners, int(folded.sum()))
        ones = np.ones(len(items), np.float32)
        histories = Histories(starts, items, ones, steps=np.arange(len(items)))
        queries[folded, :-1] = match.encode(histories)
    queries[:, -1] = trained | folded
    return queries


def _no_rarer_than(average: Floats, keys: Floats, model: TrainedModel) -> Floats:
    """Raise each key's length and its bias (the last column) to at least the average item's.

    By its text a new item starts as an average item, and its first few users must not make it look
    like a rare one.
    """
    lengths = np.linalg.norm(keys[:, :-1], axis=1, keepdims=True) + np.float32(1e-20)
    longer = keys[:, :-1] * np.maximum(1, model.mean_key_length / lengths)
    return np.column_stack([longer, np.maximum(keys[:, -1], average[-1])])
