"""Items like an item."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.data.terms import unit
from nearkin.ranking.choice import Choice
from nearkin.ranking.current import Current
from nearkin.ranking.retrieval import with_most_lifted
from nearkin.ranking.servable import support
from nearkin.ranking.table import Table
from nearkin.scoring.narrow import lengths_of

_TEXT_WORTH = 0.6  # of a cosine of texts, beside one of keys


class Similar:
    """To one item.

    The score is the cosine of the keys times the other item's `support`, which keeps items of which
    little is known from topping lists by chance. What users leave unsaid, the texts say. An item
    with neither is like no other.
    """

    def __init__(self, current: Current, row: int) -> None:
        self._current, self._users, texts = current, current.popularity, current.items.texts
        self._plain = replace(current.score.match, bias=None, mlp=None)
        self._query, self._own = unit(self._plain.vectors(np.array([row]))[0]), self._users[row]
        self._cosines: Floats | None = None  # of the texts
        if texts is not None and (own := texts.take(np.array([row]))).nnz:
            self._cosines = texts.times(own.toarray().T, 0, len(self._users)).T

    def best(self, choice: Choice, k: int) -> Table:
        table, ties = Table.empty(1, min(k, choice.size)), self._current.items.ties
        if (items := self._candidates(choice, k)) is not None:
            found = table.with_best(items, choice.open(items, self._scores(items)), ties)
            if found.items[0, -1] >= 0:
                return found
        items = choice.rows
        scores = self._scores(items) if 4 * len(items) < choice.size else self._all[:, items]
        return table.with_best(items, choice.open(items, scores), ties)

    def _candidates(self, choice: Choice, k: int) -> Rows | None:
        """From the index, the texts and the new items; None where a scan has to do."""
        retrieval, trained = self._current.servable.similar, len(self._plain.keys)
        if retrieval is None or 4 * (depth := choice.depth(retrieval.depth(k))) >= trained:
            return None
        new = trained + np.flatnonzero(self._users[trained:])
        found = np.hstack([retrieval.search(self._plain, self._query, depth)[1], new[None]])
        [items] = with_most_lifted(found, self._by_text, depth)
        return np.asarray(items[~choice.rules_out(np.zeros(1, int), items)])

    @cached_property
    def _said(self) -> float:
        """The weight of the keys."""
        return 1.0 if self._cosines is None else max(float(support(self._own)), 0.5)

    @cached_property
    def _by_text(self) -> Floats | None:
        if self._cosines is None:
            return None
        return np.asarray(_TEXT_WORTH * (1 - self._said * support(self._users)) * self._cosines)

    @cached_property
    def _all(self) -> Floats:
        return self._scores(np.arange(len(self._users)))

    def _scores(self, items: Rows) -> Floats:
        """(1, items)"""
        is_used, trained = self._users[items] > 0, len(self._plain.keys)
        used, scores = items[is_used], np.zeros((1, len(items)), np.float32)
        lengths = self._current.servable.key_lengths.take(used, mode="clip")
        if len(new := used[used >= trained]):
            lengths[used >= trained] = lengths_of(self._plain.vectors(new)[0])
        scores[:, is_used] = self._plain.against(self._query, used) / (lengths + 1e-30)
        scores *= self._said * support(self._users[items])
        if self._by_text is None:
            return np.where(is_used & (self._own > 0), scores, -np.inf)
        by_text = self._by_text[:, items]
        return np.where(is_used | (by_text > 0), scores + by_text, -np.inf)
