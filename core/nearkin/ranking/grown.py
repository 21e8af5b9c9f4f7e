"""A version's match, with keys for the items that it was not trained on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from nearkin.arrays import Floats, Mask, Rows
from nearkin.data.texts import Texts
from nearkin.ranking.new_items import NewItems
from nearkin.scoring.match import Match
from nearkin.scoring.text_keys import TextKeys

_USERS_WORTH_A_TEXT, _IN_PLAIN_SHARES = 6, 4
_FEW = 500  # items, whose keys are sooner made than a query is turned into terms
_WORDS_WORTH, _SAMPLE = 0.7, 1000  # beside the match; new items


@dataclass(frozen=True, eq=False, kw_only=True)
class Grown(Match):
    """A new item's key comes from its text at first, and more from its users with each one.

    Keys from text are made when they are needed, so an unsold item costs only its terms.
    """

    new: NewItems
    texts: Texts | None
    text_keys: TextKeys | None

    @property
    def steady(self) -> bool:
        return self.text_keys is not None and self.text_keys.steady

    @cached_property
    def trust(self) -> Floats:
        """(new items,): the weight of each one's users."""
        users = self.new.users.astype(np.float32)
        if self.texts is None or self.text_keys is None:
            return np.ones_like(users)
        if self.steady:
            return users / (users + _USERS_WORTH_A_TEXT)
        return np.where(self._blank & (users > 0), 1, users / (users + _IN_PLAIN_SHARES))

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
        if len(new) <= _FEW:
            scores[:, ~trained] = self._against(queries, *self.vectors(new))
        else:
            scores[:, ~trained] = self._against_new(queries).take(new - len(self.keys), axis=1)
        return scores

    def best_new(self, queries: Floats, words: Floats | None, shown: Mask, n: int) -> Rows:
        """Each one's n new items that match best, and have most of their (terms, queries) words.

        A sample tells how far each of the two spreads, so that one pass over the texts adds them.
        """
        if words is not None:
            keys, bias, texts = self._sample
            of_match = np.maximum(self._against(queries, keys, bias).std(axis=1), 1e-12)
            of_words = np.maximum((texts @ words).std(axis=0), 1e-3)  # the sample may have none
            words = words * (_WORDS_WORTH * of_match / of_words)
        scores = self._against_new(queries, words)
        scores[:, ~shown[len(self.keys) :]] = -np.inf
        return np.sort(np.argpartition(scores, -n, axis=1)[:, -n:]) + len(self.keys)

    def _added(self, new: Rows) -> Floats:
        """(new, dim + 1): the keys of these new items, each with its bias."""
        added = self.new.keys[self.new.slots[new]]
        if self.texts is None or self.text_keys is None:
            return added
        told = self.texts.take(new + len(self.keys)) @ self.text_keys.weights
        told += self.text_keys.offset
        if self.steady:
            told[self._blank[new]] = self.new.keys[0]  # the key of no users
        return self._mixed(added, told, self.text_keys.offset, self.trust[new, None])

    def _mixed(self, by_users: Floats, by_text: Floats, average: Floats, trust: Floats) -> Floats:
        """Each moves it away from the average item."""
        kept = 1 - (trust**2 if self.steady else trust)
        return np.asarray(average + trust * (by_users - average) + kept * (by_text - average))

    @cached_property
    def _all_added(self) -> Floats:
        return self._added(np.arange(len(self.new.slots)))

    @cached_property
    def _sample(self) -> tuple[Floats, Floats | None, sparse.csr_array]:
        """The keys, biases and texts of some new items."""
        assert self.texts is not None
        items = self._new_rows[:: len(self._new_rows) // _SAMPLE + 1]
        return *self.vectors(items), self.texts.take(items)

    @cached_property
    def _blank(self) -> Mask:
        """Which new items have no text."""
        assert self.texts is not None
        return self.texts.blank(len(self.keys), len(self.keys) + len(self.new.slots))

    @cached_property
    def _new_rows(self) -> Rows:
        return len(self.keys) + np.arange(len(self.new.slots))

    def _against_new(self, queries: Floats, words: Floats | None = None) -> Floats:
        """(queries, all new items), plus their texts times `words`."""
        if self.texts is None or self.text_keys is None:
            return self._by_users(queries)[:, self.new.slots]
        first, size = len(self.keys), len(self.keys) + len(self.new.slots)
        if self.mlp is not None:
            parts = np.array_split(self._new_rows, len(self._new_rows) // (10 * _FEW) + 1)
            scores = np.hstack([self._against(queries, *self.vectors(part)) for part in parts])
            return scores if words is None else scores + self.texts.times(words, first, size).T
        padded = np.pad(queries, ((0, 0), (0, 1)), constant_values=self.bias is not None).T
        columns = self.text_keys.weights @ padded + (0 if words is None else words)
        scores = np.ascontiguousarray(self.texts.times(columns, first, size).T)
        scores += (average := (self.text_keys.offset @ padded)[:, None])
        by_users = self._by_users(queries)
        if self.steady:
            scores[:, self._blank] = by_users[:, :1]
        if len(used := np.flatnonzero(self.trust)):
            alike = 0 if words is None else (self.texts.take(first + used) @ words).T
            by_users, by_text = by_users[:, self.new.slots[used]], scores[:, used] - alike
            scores[:, used] = self._mixed(by_users, by_text, average, self.trust[used]) + alike
        return scores

    def _by_users(self, queries: Floats) -> Floats:
        keys = self.new.keys
        return self._against(queries, keys[:, :-1], None if self.bias is None else keys[:, -1])
