"""Lowers the scores of items that are similar to the items that the user has disliked."""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.kernels.rules import boosted_scores
from nearkin.kernels.vectors import unit_rows
from nearkin.query.query import Query
from nearkin.query.scored import Ranking, Scored
from nearkin.rules.rule import Rule

_LATEST_DISLIKES = 100  # an earlier dislike stays out of the list, but lowers no other item
_FARTHEST_MOVE = 1000  # places; a longer block is re-sorted in parts, so that a page costs little


@dataclass(frozen=True)
class DislikeRule(Rule):
    strength: float  # an item with a dislike's own vector keeps `exp(-strength)` of its score

    def apply(self, query: Query, ranking: Ranking) -> Ranking:
        for block in ranking:
            for start in range(0, len(block), _FARTHEST_MOVE):
                part = block[start : start + _FARTHEST_MOVE]
                scores = self.lowered(query, part.items, part.scores)
                yield Scored(part.items, scores).in_order(query.space.ties)

    def lowered(self, query: Query, items: Rows, scores: Floats) -> Floats:
        """The scores, each lowered by its item's cosine to the nearest disliked item."""
        match = query.space.match
        disliked_keys, _ = match.vectors(query.user.disliked[-_LATEST_DISLIKES:])
        keys, _ = match.vectors(items)
        cosines = np.vecdot(unit_rows(keys)[:, None], unit_rows(disliked_keys))  # (items, dislikes)
        nearest = cosines.max(axis=1, initial=0)
        factors = np.exp(-self.strength * nearest, dtype=np.float64)
        return boosted_scores(scores, factors, 0.0).astype(np.float32)
