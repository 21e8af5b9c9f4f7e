"""Finds the best items that a request allows, asking the index for as few as will do."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Mask, Rows
from nearkin.ranking.live import Live
from nearkin.ranking.scorer import Scorer, Taste
from nearkin.ranking.servable import Servable

SPARE = 32  # candidates fetched beyond those needed, as some will be left out
_ROUNDING = 1e-5  # the index adds up in another order, so its scores differ by this share


def ceilings(matches: Floats) -> Floats:
    """From an exact index's scores for each query, a match that no item it left out exceeds."""
    return matches[..., -1] + _ROUNDING * np.abs(matches[..., 0])


class Ranked(NamedTuple):
    rows: Rows
    scores: Floats

    @classmethod
    def best(cls, rows: Rows, scores: Floats, count: int) -> "Ranked":
        """The highest scores in order; of equal ones, the lower row first."""
        if len(rows) > 8 * count:
            contenders = scores >= np.partition(scores, -count)[-count]
            rows, scores = rows[contenders], scores[contenders]
        order = np.lexsort((rows, -scores))[:count]
        return cls(rows[order], scores[order])


@dataclass
class Wish:
    """The best `count` items for a taste, out of those that qualify."""

    taste: Taste
    count: int
    banned: Rows
    allowed: Mask | None = None
    only: Rows | None = None


class Selector:
    def __init__(self, servable: Servable, live: Live, scorer: Scorer) -> None:
        self._embedding, self._retrieval = servable.embedding, servable.retrieval
        self._live, self._scorer = live, scorer
        self._open = np.empty(0, bool)  # all True between calls; reused, as items can be millions

    def select(self, wishes: Sequence[Wish]) -> list[Ranked]:
        """Each wish's list. With an exact index it is what scoring every item would give."""
        results: dict[int, Ranked] = {}
        waiting = defaultdict(list)  # by the number of candidates to fetch
        for place, wish in enumerate(wishes):
            waiting[self._first_depth(wish)].append(place)
        while waiting:
            depth = min(waiting)
            places = waiting.pop(depth)
            if 4 * depth >= self._scorer.n_trained:
                results |= {place: self._among_all(wishes[place]) for place in places}
                continue
            found = self._candidates([wishes[place].taste for place in places], depth)
            for place, (rows, ceiling) in zip(places, found, strict=True):
                if (ranked := self._among(wishes[place], rows, ceiling)) is None:
                    waiting[4 * depth].append(place)
                else:
                    results[place] = ranked
        return [results[place] for place in range(len(wishes))]

    def qualifying(self, wish: Wish, rows: Rows | None = None) -> Rows:
        """Those of the rows, or of all items, that the wish does not rule out."""
        if rows is None:
            rows = np.arange(self._live.n_items) if wish.only is None else wish.only
        if wish.allowed is not None:
            rows = rows[wish.allowed[rows]]
        if len(self._open) < self._live.n_items:
            self._open = np.ones(2 * self._live.n_items, bool)
        self._open[wish.banned] = False
        rows = rows[self._open[rows]]
        self._open[wish.banned] = True
        return rows

    def _first_depth(self, wish: Wish) -> int:
        if wish.only is not None:
            return self._scorer.n_trained
        depth = (wish.count + SPARE) * self._retrieval.surplus
        if wish.allowed is not None:
            # The fewer items qualify, the deeper they lie; fourfold steps keep batches together.
            qualifying = int(np.count_nonzero(wish.allowed))
            needed = depth * len(wish.allowed) / max(qualifying, 1)
            if needed >= qualifying:
                return self._scorer.n_trained
            while 2 * depth < needed:
                depth *= 4
        return depth

    def _candidates(self, tastes: list[Taste], depth: int) -> Iterator[tuple[Rows, float]]:
        """Each taste's best matches, and a match that no other trained item exceeds."""
        queries = [taste.query for taste in tastes if taste.query is not None]
        found: Iterator[tuple[Floats, Rows]] = iter(())
        if queries:
            searched = self._retrieval.search(self._embedding, np.array(queries), depth)
            found = zip(*searched, strict=True)
        for taste in tastes:
            if taste.query is None:
                yield self._scorer.most_popular[:depth], -np.inf  # already in order, ties too
                continue
            scores, rows = next(found)
            if self._retrieval.exact:
                yield rows, float(ceilings(scores))
            else:
                rows = rows[rows >= 0]
                yield rows, float(self._scorer.match(taste, rows).min(initial=np.inf))

    def _among(self, wish: Wish, candidates: Rows, ceiling: float) -> Ranked | None:
        """The list, or None if an item outside the candidates could still belong in it."""
        scorer, taste = self._scorer, wish.taste
        rows = self.qualifying(wish, candidates)
        if len(rows) < wish.count * self._retrieval.surplus:
            return None
        if self._live.n_items > scorer.n_trained:
            new = np.arange(scorer.n_trained, self._live.n_items)
            rows = np.concatenate([rows, self.qualifying(wish, new)])
        scores, lifts = scorer.match(taste, rows), scorer.lifts(taste)
        if lifts is None:
            ranked = Ranked.best(rows, scores, wish.count)
        else:
            ranked = Ranked.best(rows, scores + lifts[rows], wish.count)
            lifts[rows] = 0
            ranked = self._with_lifted(wish, ranked, lifts, ceiling)
        return None if self._retrieval.exact and ranked.scores[-1] <= ceiling else ranked

    def _with_lifted(self, wish: Wish, ranked: Ranked, lifts: Floats, ceiling: float) -> Ranked:
        """Let in the other items whose lift could carry them past the last of the list."""
        rows = self.qualifying(wish, np.flatnonzero(lifts > max(ranked.scores[-1] - ceiling, 0)))
        if len(rows) > 8 * wish.count:  # the most lifted raise the bar, and leave few to score
            rows = rows[np.argpartition(-lifts[rows], 2 * wish.count)]
            most, rows = rows[: 2 * wish.count], rows[2 * wish.count :]
            ranked = self._joined(wish, ranked, most, lifts)
            rows = rows[lifts[rows] > ranked.scores[-1] - ceiling]
        return self._joined(wish, ranked, rows, lifts) if len(rows) else ranked

    def _joined(self, wish: Wish, ranked: Ranked, rows: Rows, lifts: Floats) -> Ranked:
        scores = self._scorer.match(wish.taste, rows) + lifts[rows]
        rows, scores = np.concatenate([ranked.rows, rows]), np.concatenate([ranked.scores, scores])
        return Ranked.best(rows, scores, wish.count)

    def _among_all(self, wish: Wish) -> Ranked:
        rows = self.qualifying(wish)
        return Ranked.best(rows, self._scorer.scores(wish.taste, rows), wish.count)
