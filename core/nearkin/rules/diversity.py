"""Trades score for variety, by maximal marginal relevance (Carbonell and Goldstein, 1998)."""

from dataclasses import dataclass
from itertools import chain, repeat

import numpy as np

from nearkin.kernels.rules import PICKS, POOL, diverse_picks
from nearkin.kernels.vectors import unit_rows
from nearkin.query.query import Query
from nearkin.query.scored import NO_ITEMS, Ranking, RankingReader, Scored
from nearkin.rules.rule import Rule

# How many items each block has. The first are short, so that a page reads no further than it must.
_FIRST_BLOCKS = PICKS, PICKS, 3 * PICKS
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
        picked = np.empty((0, match.keys.shape[1]), np.float32)  # the earlier picks' unit vectors
        for count in chain(_FIRST_BLOCKS, repeat(_LATER_BLOCKS)):
            needed = POOL + count - PICKS  # so that the block's last picks still have a full pool
            pool = Scored.joined([pool, reader.take(needed - len(pool))])
            if not len(pool):
                return
            keys, _ = match.vectors(pool.items)
            directions = unit_rows(keys)
            nearest = picked.dot(directions.T).max(axis=0, initial=-1)
            scores = pool.scores.astype(np.float64)
            picks = diverse_picks(scores, directions, nearest, float(self.diversity), count)
            yield pool[picks]

            picked = np.concatenate([picked, directions[picks]])[-_REMEMBERED_PICKS:]
            are_left = np.ones(len(pool), bool)
            are_left[picks] = False
            pool = pool[are_left]
