"""Lists and scores of a model with a ranker.

An item has one score for a history, whatever is asked. A candidate's is its chance, among the
candidates, of coming next. Every other item's lies below all of theirs, so a list takes those only
once a large k or a narrow filter has used the candidates up.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from nearkin.arrays import Floats, Mask, Rows
from nearkin.ranking.choice import Choice
from nearkin.ranking.current import Current
from nearkin.ranking.entrants import Entrants
from nearkin.ranking.grown import Grown
from nearkin.ranking.selection import best
from nearkin.ranking.table import Table
from nearkin.scoring.people import People
from nearkin.scoring.ranker import Ranker

_DEPTH = 1000  # the first stage's best of what qualifies, when the candidates are too few


@dataclass(frozen=True)
class SecondStage:
    ranker: Ranker

    def best(self, current: Current, people: People, choice: Choice, k: int) -> Table:
        table = Table.empty(len(people), k)
        for places, block in people.blocks(max(choice.size, Entrants.CELLS)):
            table.put(places, _Ranked(current, self.ranker, block).best(choice.take(places), k))
        return table

    def scores(self, current: Current, people: People, items: Rows) -> Floats:
        """(people, items)"""
        distinct, places = np.unique(items, return_inverse=True)
        parts = [
            _Ranked(current, self.ranker, block).scores(np.tile(distinct, (len(block), 1)))
            for _, block in people.blocks(max(len(current.items), Entrants.CELLS))
        ]
        return np.vstack(parts)[:, places]


class _Ranked:
    """Some people's candidates, scored."""

    def __init__(self, current: Current, ranker: Ranker, people: People) -> None:
        self._current, self._ranker, self._people = current, ranker, people
        self._entrants = entrants = Entrants(current, ranker.inputs, people)
        self._items, self._said = entrants.pool.items, ranker.network(entrants.features)
        self._level = None
        if ranker.among_new and (width := np.count_nonzero(self._items[0] >= entrants.pool.size)):
            shares = ranker.among_new(entrants.features[:, :, -width:])  # the new ones come last
            self._level = _log_total(self._said[:, -width:]) - _log_total(shares)
        logits = self._logits(self._items, self._said, entrants.features, entrants.first)
        self._peak = logits.max(axis=1, keepdims=True, initial=-1e4)
        odds = np.exp(logits - self._peak)
        self._total = np.maximum(odds.sum(axis=1, keepdims=True), 1)
        self._chances = odds / self._total
        self._floor = self._chances.min(axis=1, keepdims=True, where=self._items >= 0, initial=1)

    def best(self, choice: Choice, k: int) -> Table:
        items, ties = self._items, self._current.items.ties
        table = Table.empty(len(items), k).with_best(items, choice.open(items, self._chances), ties)
        own = self._own()
        own[choice.rules_out(np.arange(len(own))[:, None], own)] = -1
        table = self._with(table, own)
        if (table.scores[:, -1:] < self._floor).any():
            deep = self._deep(choice, max(k, _DEPTH))
            table = self._with(table, np.where(self._among(deep, items, own), -1, deep))
        return table

    def scores(self, items: Rows) -> Floats:
        """Each person's scores for their own row of distinct items."""
        features, first = self._entrants.features_of(items)
        logits = self._logits(items, self._ranker.network(features), features, first)
        logits, is_own = np.minimum(logits - self._peak, 10), self._among(items, self._own())
        scores = np.where(is_own, np.exp(logits) / self._total, self._floor * expit(logits))
        everyone = np.arange(len(items))[:, None]
        known = np.full((len(items), len(self._current.items) + 1), np.nan, np.float32)
        known[everyone, self._items] = self._chances
        return np.asarray(np.where(np.isnan(known := known[everyone, items]), scores, known))

    def _logits(self, items: Rows, said: Floats, features: Floats, first: Floats) -> Floats:
        """No signal knows a new item's users. As they come, it moves to its first-stage rank.

        It falls more slowly than it rises: with few users, the first stage is the worse judge.
        """
        match, pool = self._current.score.match, self._entrants.pool
        if self._ranker.among_new and self._level is not None:
            said = np.where(items < pool.size, said, self._level + self._ranker.among_new(features))
        if isinstance(match, Grown):
            whose, places = np.nonzero(items >= pool.size)
            trust = match.trust[items[whose, places] - pool.size]
            trust = trust if self._ranker.among_new else np.ones_like(trust)
            if trust.any() and (trained := pool.trained >= 0).any(axis=1).all():
                firsts = np.where(trained, self._entrants.first, -np.inf)
                ranks = (firsts[whose] > first[whose, places, None]).sum(axis=1)
                ladder = -np.sort(np.where(trained, -self._said, np.inf))
                borrowed = ladder[whose, np.minimum(ranks, trained.sum(axis=1)[whose] - 1)]
                said, gaps = said.copy(), borrowed - said[whose, places]
                said[whose, places] += gaps * np.where((gaps < 0) & match.steady, trust**4, trust)
        return np.where(items < 0, -np.inf, said)

    def _deep(self, choice: Choice, depth: int) -> Rows:
        if len(rows := choice.rows) > depth:
            return best(self._current, self._people, choice, depth).items
        everyone = np.arange(len(self._people))[:, None]
        return np.where(choice.rules_out(everyone, np.tile(rows, (len(everyone), 1))), -1, rows)

    def _with(self, table: Table, items: Rows) -> Table:
        if not (items := items[:, (items >= 0).any(axis=0)]).size:
            return table
        scores = np.where(items < 0, -np.inf, self.scores(items))
        return table.with_best(items, scores, self._current.items.ties)

    def _own(self) -> Rows:
        """Each one's latest items, where the ranker has not learned to offer them again.

        A request may allow them, and then they compete with the candidates.
        """
        if self._ranker.inputs.repeats:
            return np.empty((len(self._people), 0), int)
        own = self._people.recent.events.summed
        items = np.full((len(own), own.lengths.max()), -1)
        items[own.people, np.arange(len(own.items)) - own.starts[own.people]] = own.items
        return items

    def _among(self, items: Rows, *others: Rows) -> Mask:
        everyone = np.arange(len(items))[:, None]
        marked = np.zeros((len(items), len(self._current.items) + 1), bool)
        marked[everyone, np.hstack(others)] = True
        return np.asarray(marked[everyone, items])


def _log_total(logits: Floats) -> Floats:
    return np.asarray(np.logaddexp.reduce(logits, axis=1, keepdims=True))
