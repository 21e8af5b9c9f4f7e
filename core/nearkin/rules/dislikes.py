"""Lowers the scores of items that are similar to the items that the user has disliked."""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.kernels.rules import boosted_scores
from nearkin.kernels.vectors import unit_rows
from nearkin.query.query import Query
from nearkin.query.scored import Ranking, Scored
from nearkin.rules.rule import Rule

_LATEST_DISLIKES = 100  # the others only stay out of the list
_FARTHEST_MOVE = 1000  # places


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
        disliked = unit_rows(match.vectors(query.user.disliked[-_LATEST_DISLIKES:])[0])
        cosines = np.vecdot(unit_rows(match.vectors(items)[0])[:, None], disliked)
        factors = np.exp(-self.strength * cosines.max(axis=1, initial=0), dtype=np.float64)
        return boosted_scores(scores, factors, 0.0).astype(np.float32)
