"""Lets an inner-product index find candidates for an MLP.

The MLP's scores for a sample of users are close to a matrix of low rank, whose right singular
vectors serve as item keys. A user's query is then the least-squares fit to their MLP scores on a
few landmark items, which works for folded-in users too.
"""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.scoring.match import Match

_USERS = 512
_RANK = 64
_LANDMARKS = 512


@dataclass(frozen=True, eq=False)
class Shortlist:
    landmarks: Rows
    projection: Floats  # (landmarks, rank)

    def queries(self, match: Match, queries: Floats) -> Floats:
        """Convert the `Match`'s queries into queries for the index."""
        return match.against(queries, self.landmarks) @ self.projection


def fit_shortlist(match: Match, rng: np.random.Generator) -> tuple[Shortlist, Floats]:
    """The shortlist, and the item vectors to index for it."""
    users = rng.permutation(len(match.queries))[:_USERS]
    scores = match.against(match.queries[users])
    keys = np.ascontiguousarray(np.linalg.svd(scores, full_matrices=False)[2][:_RANK].T)
    landmarks = np.sort(rng.permutation(len(keys))[:_LANDMARKS])
    return Shortlist(landmarks, np.linalg.pinv(keys[landmarks]).T), keys
