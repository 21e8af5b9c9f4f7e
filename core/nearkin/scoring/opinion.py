"""Another embedder's score, as one of a ranker's signals."""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats
from nearkin.scoring.clue import Clue
from nearkin.scoring.pool import Pool
from nearkin.scoring.score import Score


@dataclass(frozen=True, eq=False)
class Opinion(Clue):
    kind = "opinion"
    score: Score

    def features(self, pool: Pool) -> Floats:
        scores = self.score.of(pool.people, np.maximum(pool.trained, 0))
        return np.asarray(scores * (pool.trained >= 0))[:, None]
