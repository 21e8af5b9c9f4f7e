"""A version's match, with keys for the items that it was not trained on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.data.texts import Texts
from nearkin.ranking.new_items import NewItems
from nearkin.scoring.match import Match
from nearkin.scoring.text_keys import TextKeys

_USERS_WORTH_A_TEXT = 4
_FEW = 500  # items, whose keys are sooner made than a query is turned into terms


@dataclass(frozen=True, eq=False, kw_only=True)
class Grown(Match):
    """A new item's key comes from its text at first, and more from its users with each one.

    Keys from text are made when they are needed, so an unsold item costs only its terms.
    """

    new: NewItems
    texts: Texts | None
    text_keys: TextKeys | None

    @cached_property
    def trust(self) -> Floats:
        """(new items,): the share of each key that comes from users."""
        users = self.new.users.astype(np.float32)
        if self.texts is None or self.text_keys is None:
            return np.ones_like(users)
        trust, used = users / (users + _USERS_WORTH_A_TEXT), np.flatnonzero(users)
        trust[used[np.diff(self.texts.take(used + len(self.keys)).indptr) == 0]] = 1
        return trust

    def vectors(self, items: Rows | slice) -> tuple[Floats, Floats | None]:
        keys, bias = super().vectors(items)
        if not isinstance(items, slice) and (is_new := items >= len(self.keys)).any():
            new = items[is_new] - len(self.keys)
            added = self._all_added[new] if len(self.new.slots) <= _FEW else self._added(new)
            keys[is_new] = added[:, :-1]
            if bias is not None:
                bias[is_new] = added[:, -1]
        return keys, bias

    def against(self, queries: Floats, items: Rows | slice = slice(None)) -> Floats:
        if isinstance(items, slice) or (trained := items < len(self.keys)).all():
            return super().against(queries, items)
        scores, new = np.empty((len(queries), len(items)), np.float32), items[~trained]
        scores[:, trained] = super().against(queries, items[trained])
        if len(new) <= _FEW or (self.mlp is not None and self.text_keys is not None):
            for part in np.array_split(np.flatnonzero(~trained), len(new) // (10 * _FEW) + 1):
                scores[:, part] = self._against(queries, *self.vectors(items[part]))
        else:
            scores[:, ~trained] = self._against_new(queries).take(new - len(self.keys), axis=1)
        return scores

    def _added(self, new: Rows) -> Floats:
        """(new, dim + 1): the keys of these new items, each with its bias."""
        added = self.new.keys[self.new.slots[new]]
        if self.texts is None or self.text_keys is None:
            return added
        told = self.texts.take(new + len(self.keys)) @ self.text_keys.weights
        return _mixed(added, told + self.text_keys.offset, self.trust[new, None])

    @cached_property
    def _all_added(self) -> Floats:
        return self._added(np.arange(len(self.new.slots)))

    def _against_new(self, queries: Floats) -> Floats:
        """(queries, all new items)"""
        added, first, size = self.new.keys, len(self.keys), len(self.new.slots)
        bias = None if self.bias is None else added[:, -1]
        by_users = self._against(queries, added[:, :-1], bias)
        if self.texts is None or self.text_keys is None:
            return by_users[:, self.new.slots]
        queries = np.pad(queries, ((0, 0), (0, 1)), constant_values=bias is not None).T
        told = self.texts.times(self.text_keys.weights @ queries, first, first + size)
        told += self.text_keys.offset @ queries
        scores, used = np.ascontiguousarray(told.T), np.flatnonzero(self.trust)
        by_users = by_users[:, self.new.slots[used]]
        scores[:, used] = _mixed(by_users, scores[:, used], self.trust[used])
        return scores


def _mixed(by_users: Floats, by_text: Floats, trust: Floats) -> Floats:
    return np.asarray(trust * by_users + (1 - trust) * by_text)
