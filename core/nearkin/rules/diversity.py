"""Trades score for variety, by maximal marginal relevance (Carbonell and Goldstein, 1998)."""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.data.terms import unit
from nearkin.query.query import Query
from nearkin.query.scored import NO_ITEMS, Ranking, RankingReader, Scored
from nearkin.rules.rule import Rule

_POOL = 50  # the best items that are left, from which the next are picked
_PICKS = 10  # before the pool is filled up again
_REMEMBERED_PICKS = 200  # an item may be like one that came before these


@dataclass(frozen=True)
class DiversityRule(Rule):
    """Each next item has the best mix of its score and its distance from the earlier ones."""

    diversity: float  # 0 ranks by score alone, 1 by distance alone

    def apply(self, query: Query, ranking: Ranking) -> Ranking:
        reader = RankingReader(ranking)
        match = query.space.match
        pool = NO_ITEMS
        directions = picked = np.empty((0, match.keys.shape[1]), np.float32)
        nearest = np.empty(0, np.float32)  # each one's cosine to the nearest pick
        while True:
            entering = reader.take(_POOL - len(pool))
            pool = Scored.joined([pool, entering])
            if not len(pool):
                return
            entering_directions = unit(match.vectors(entering.items)[0])
            directions = np.concatenate([directions, entering_directions])
            entering_nearest = (entering_directions @ picked.T).max(axis=1, initial=-1)
            nearest = np.concatenate([nearest, entering_nearest])

            picks = self._picks(pool.scores, directions @ directions.T, nearest)
            yield pool[picks]

            picked = np.concatenate([picked, directions[picks]])[-_REMEMBERED_PICKS:]
            left = np.delete(np.arange(len(pool)), picks)
            pool = pool[left]
            directions = directions[left]
            nearest = nearest[left]

    def _picks(self, scores: Floats, cosines: Floats, nearest: Floats) -> Rows:
        """The places of the next few items. It keeps `nearest` up to date."""
        scores = scores.astype(np.float64)
        relevance = (1 - self.diversity) * (scores - scores.min()) / max(np.ptp(scores), 1e-30)
        picks = np.empty(min(_PICKS, len(scores)), np.int64)
        for turn in range(len(picks)):
            picks[turn] = (relevance - self.diversity * nearest).argmax()
            relevance[picks[turn]] = -np.inf
            np.maximum(nearest, cosines[picks[turn]], out=nearest)
        return picks
