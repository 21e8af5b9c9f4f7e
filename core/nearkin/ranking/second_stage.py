"""Lists and scores of a model with a ranker.

An item has one score for a history, whatever is asked. A candidate's is its chance, among the
candidates, of coming next. Every other item's lies below all of theirs, so a list takes those only
once a large k or a narrow filter has used the candidates up.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from nearkin.arrays import Floats, Mask, Rows
from nearkin.ranking.current import Current
from nearkin.ranking.selection import Choice, best
from nearkin.ranking.table import Table
from nearkin.scoring.people import People
from nearkin.scoring.pool import Pool
from nearkin.scoring.ranker import FIRST_STAGE, NOMINEES, Ranker

_DEPTH = 1000  # the first stage's best of what qualifies, when the candidates are too few


@dataclass(frozen=True)
class SecondStage:
    ranker: Ranker

    def best(self, current: Current, people: People, choice: Choice, k: int) -> Table:
        table = Table.empty(len(people), k)
        for places, block in people.blocks(choice.size):
            table.put(places, _Ranked(current, self.ranker, block).best(choice.take(places), k))
        return table

    def scores(self, current: Current, person: People, items: Rows) -> Floats:
        distinct, places = np.unique(items, return_inverse=True)
        return np.asarray(_Ranked(current, self.ranker, person).scores(distinct[None])[0, places])


class _Ranked:
    """Some people's candidates, scored."""

    def __init__(self, current: Current, ranker: Ranker, people: People) -> None:
        self._current, self._ranker, self._people = current, ranker, people
        size, own = len(current.items), people.histories
        anything = Choice(size, own.where(own.items < 0) if ranker.inputs.repeats else own)
        self._nominees = best(current, people, anything, min(NOMINEES, size))
        self._pool, self._tops = ranker.inputs.pool(people, *self._nominees), dict[str, Floats]()
        self._first = current.score.of(people, np.maximum(self._pool.items, 0))
        logits = ranker.logits(self._pool, self._first, self._tops)
        self._peak = logits.max(axis=1, keepdims=True, initial=-1e4)
        odds = np.exp(logits - self._peak)
        self._total = np.maximum(odds.sum(axis=1, keepdims=True), 1)
        self._chances, self._real = odds / self._total, self._pool.items >= 0
        self._floor = self._chances.min(axis=1, keepdims=True, where=self._real, initial=1)

    def best(self, choice: Choice, k: int) -> Table:
        items, ties = self._pool.items, self._current.items.ties
        table = Table.empty(len(items), k).with_best(items, choice.open(items, self._chances), ties)
        guests = self._guests(choice)
        table = self._with(table, guests)
        if (table.scores[:, -1:] < self._floor).any():
            deep = best(self._current, self._people, choice, min(max(k, _DEPTH), choice.size)).items
            table = self._with(table, np.where(self._among(deep, items, guests), -1, deep))
        return table

    def scores(self, items: Rows) -> Floats:
        """Each person's scores for their own row of distinct items."""
        pool, everyone = self._pool, np.arange(len(items))[:, None]
        first = self._current.score.of(self._people, np.maximum(items, 0))
        is_new = items >= pool.size
        trained = np.where(is_new, -1, items)
        logits = self._ranker.logits(Pool(self._people, trained, pool.size), first, self._tops)
        logits = np.minimum(logits - self._peak, 10)
        scores = np.where(
            self._among(items, self._own()),
            np.exp(logits) / self._total,
            self._floor * expit(logits),
        )
        if is_new.any():
            scores = np.where(is_new, self._borrowed(items, first), scores)
        places = pool.places(everyone, np.where(trained < 0, pool.size, trained))
        pooled = (places >= 0) & (trained >= 0)
        return np.asarray(np.where(pooled, self._chances[everyone, places], scores))

    def _with(self, table: Table, items: Rows) -> Table:
        if (items < 0).all():
            return table
        scores = np.where(items < 0, -np.inf, self.scores(items))
        return table.with_best(items, scores, self._current.items.ties)

    def _guests(self, choice: Choice) -> Rows:
        """The items that compete with the candidates and are none: new ones, and one's own."""
        nominees = self._nominees.items
        guests = np.hstack([np.where(nominees < self._pool.size, -1, nominees), self._own()])
        guests[choice.rules_out(np.arange(len(guests))[:, None], guests)] = -1
        return guests[:, (guests >= 0).any(axis=0)]

    def _own(self) -> Rows:
        """Each one's latest items, where the ranker has not learned to offer them again."""
        own = self._people.recent.events.summed
        if self._ranker.inputs.repeats:
            return np.empty((len(own), 0), int)
        items = np.full((len(own), own.lengths.max()), -1)
        items[own.people, np.arange(len(own.items)) - own.starts[own.people]] = own.items
        return items

    def _borrowed(self, items: Rows, first: Floats) -> Floats:
        """No signal knows a new item. The first stage's nth gets the ranker's nth best score."""
        chances, scores = -np.sort(-self._chances), np.empty_like(first)
        for place, nominees in enumerate(self._nominees.scores):
            ranks = np.searchsorted(-nominees, -first[place])
            scores[place] = chances[place].take(ranks, mode="clip")
        gap = (first - self._first.min(axis=1, keepdims=True)) / self._tops[FIRST_STAGE][:, 0]
        behind = self._floor * expit(np.clip(gap, -5, 5) - 10)
        nominated = self._among(items, self._nominees.items)
        return np.asarray(np.where(nominated, np.maximum(scores, self._floor), behind))

    def _among(self, items: Rows, *others: Rows) -> Mask:
        everyone = np.arange(len(items))[:, None]
        marked = np.zeros((len(items), len(self._current.items) + 1), bool)
        marked[everyone, np.hstack(others)] = True
        return np.asarray(marked[everyone, items])
