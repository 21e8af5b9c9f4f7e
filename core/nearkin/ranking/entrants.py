"""Some people's candidates for a ranker, in serving and in its training alike."""

from functools import partial

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.ranking.current import Current
from nearkin.ranking.grown import Grown
from nearkin.scoring.match import Match
from nearkin.scoring.people import People
from nearkin.scoring.pool import Pool, Votes
from nearkin.scoring.ranker import Inputs
from nearkin.scoring.score import picked

_SEARCHED, _MOST_SKIPPED, _NEW = 100, 400, 80


class Entrants:
    CELLS = 1 << 15  # of one person's features and keys, about

    def __init__(self, current: Current, inputs: Inputs, people: People) -> None:
        self._current, self._inputs, self._people = current, inputs, people
        self._match, self._size = current.score.match, len(current.items.trained)
        self._queries, self._lifts = self._match.queries_of(people), current.score.lifts(people)
        items = inputs.candidates(people, self._found() if inputs.searches else None)
        if len(current.items) > self._size:
            items = np.hstack([items, self._new()])
        self.pool, self.first = self._pooled(items)
        self.features, self._tops, self.names = inputs.features(self.pool, self.first)

    def features_of(self, items: Rows) -> tuple[Floats, Floats]:
        """Of any items, set against the candidates; and the first stage's scores."""
        pool, first = self._pooled(items)
        return self._inputs.features(pool, first, self._tops)[0], first

    def _pooled(self, items: Rows) -> tuple[Pool, Floats]:
        keys_of = partial(_keys, self._match)  # a bound method would make a cycle of references
        pool = Pool(self._people, items, self._size, keys_of, self._current.items.texts)
        rows = np.maximum(items, 0)
        return pool, self._match.pairs(self._queries, rows) + picked(self._lifts, rows)

    def _found(self) -> Votes:
        """The index's best. It looks deeper for those who have had many of them."""
        retrieval, parts = self._current.servable.retrieval, []
        skipped = self._people.histories.summed.lengths * (not self._inputs.repeats)
        depths = _SEARCHED * (1 + np.minimum(skipped, _MOST_SKIPPED) // _SEARCHED)
        for depth in set(depths.tolist()):
            whose, depth = np.flatnonzero(depths == depth), min(depth, self._size)
            items = retrieval.leading(self._match, self._queries[whose], depth)
            places, ranks = np.nonzero(items >= 0)
            values = 0.2 + 1 / (1 + ranks.astype(np.float32) * (10 / depth))
            parts.append((whose[places], items[places, ranks], values))
        return Votes(*map(np.concatenate, zip(*parts, strict=True)))

    def _new(self) -> Rows:
        """Those of the new items that match best, and whose text is most like the history's."""
        items, events = self._current.items, self._people.recent.events
        if len(items) - self._size <= _NEW:
            return np.tile(np.arange(self._size, len(items)), (len(self._queries), 1))
        words = None
        if items.texts is not None:
            own = items.texts.entries(events.items)
            words = np.zeros((items.texts.width, len(events)), np.float32)
            np.add.at(words, (own.indices, events.people.repeat(np.diff(own.indptr))), own.data)
        assert isinstance(self._match, Grown)
        return self._match.best_new(self._queries, words, items.shown, _NEW)


def _keys(match: Match, items: Rows) -> Floats:
    return match.vectors(items)[0]
