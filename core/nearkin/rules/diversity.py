"""Trades score for variety, by maximal marginal relevance (Carbonell and Goldstein, 1998)."""

from dataclasses import dataclass
from itertools import chain, repeat

import numpy as np

from nearkin.kernels.rules import PICKS, POOL, diverse_picks
from nearkin.kernels.vectors import unit_rows
from nearkin.query.query import Query
from nearkin.query.scored import NO_ITEMS, Ranking, RankingReader, Scored
from nearkin.rules.rule import Rule

_FIRST_BLOCKS = PICKS, PICKS, 3 * PICKS  # a short page reads no further than it must
_LATER_BLOCKS = 5 * PICKS
_REMEMBERED_PICKS = 200  # an item is compared with only this many of the latest picks


@dataclass(frozen=True)
class DiversityRule(Rule):
    """Each next item has the best mix of its score and its distance from the earlier ones."""

    diversity: float  # 0 ranks by score alone, 1 by distance alone

    def apply(self, query: Query, ranking: Ranking) -> Ranking:
        reader = RankingReader(ranking)
        match = query.space.match
        pool = NO_ITEMS
        picked = np.empty((0, match.keys.shape[1]), np.float32)
        for count in chain(_FIRST_BLOCKS, repeat(_LATER_BLOCKS)):
            entering = reader.take(POOL + count - PICKS - len(pool))
            pool = Scored.joined([pool, entering])
            if not len(pool):
                return
            directions = unit_rows(match.vectors(pool.items)[0])
            nearest = picked.dot(directions.T).max(axis=0, initial=-1)
            scores = pool.scores.astype(np.float64)
            picks = diverse_picks(scores, directions, nearest, float(self.diversity), count)
            yield pool[picks]

            picked = np.concatenate([picked, directions[picks]])[-_REMEMBERED_PICKS:]
            are_left = np.ones(len(pool), bool)
            are_left[picks] = False
            pool = pool[are_left]
