"""Multiplies the scores of the items that meet a request's boosts.

The items come in groups, one for each factor, which `BoostedRetriever` has searched separately. A
list arrives in blocks, each of which is made only if a page reaches it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Mask
from nearkin.kernels.rules import boosted_scores
from nearkin.query.query import Query
from nearkin.query.scored import NO_ITEMS, Ranking, Scored
from nearkin.rules.rule import Rule

_LARGEST_SCORE = float(np.finfo(np.float32).max)
_LEAST_SHARE = 1e-6  # of the best score; an item with less is boosted as if it had that much


@dataclass(frozen=True, eq=False)
class BoostRule(Rule):
    """Boosts a list whose items were retrieved group by group.

    A block of depth n has the best n items of each group. So after the boost its best n items are
    the best overall, while a later one may yet be beaten by an item of the next block.
    """

    groups: Mapping[float, Mask]  # the items that have each factor
    depths: Sequence[int]  # one for each block

    def apply(self, query: Query, ranking: Ranking) -> Ranking:
        """Boost and re-sort each block, and hold its items beyond its depth for the next block."""
        waiting = NO_ITEMS
        least = 0.0
        for block, depth in zip(ranking, self.depths, strict=False):
            if not least:  # the first block sets it for the whole list
                largest = float(np.abs(block.scores).max(initial=0)) or 1
                least = _LEAST_SHARE * largest
            ranked = Scored.joined([waiting, self._boosted(block, least)])
            ranked = ranked.in_order(query.space.ties)
            waiting = ranked[depth:]
            yield _in_float32(ranked[:depth])
        yield _in_float32(waiting)

    def _boosted(self, block: Scored, least: float) -> Scored:
        factors = np.ones(len(block))
        for factor, group in self.groups.items():
            factors[group[block.items]] = factor
        return Scored(block.items, boosted_scores(block.scores, factors, least))


def _in_float32(block: Scored) -> Scored:
    """The block with float32 scores. A large boost is clipped, so that none becomes infinite."""
    scores = np.maximum(np.minimum(block.scores, _LARGEST_SCORE), -_LARGEST_SCORE)
    return Scored(block.items, scores.astype(np.float32))
