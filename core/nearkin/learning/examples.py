"""Turns held-out steps into lists of candidates that a ranker can learn from."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nearkin.arrays import Floats, Mask, Rows
from nearkin.evaluation.lists import hits_among
from nearkin.evaluation.metrics import per_user
from nearkin.learning.descent import Examples
from nearkin.plugin.replay import Replay
from nearkin.plugin.run import Run
from nearkin.scoring.people import People
from nearkin.scoring.ranker import NOMINEES, Inputs
from nearkin.scoring.score import Score

_KEPT, _LIKELIEST = 80, 32  # of a list's candidates; all but the likeliest are a sample


class Cases(NamedTuple):
    """Some cases, each with all its candidates."""

    features: dict[str, Floats]  # each (cases, any, candidates)
    real: Mask  # (cases, candidates)
    hits: Mask  # (cases, candidates)
    wanted: Rows  # (cases,)
    first_stage: Floats  # (cases,): its NDCG@20

    def examples(self, rng: np.random.Generator | None = None) -> Examples:
        """Of those with a hit. With `rng`, most of the unlikely candidates are left out."""
        useful = self.hits.any(axis=1)
        features = np.hstack([values[useful] for values in self.features.values()])
        hits, offsets = self.hits[useful], np.where(self.real[useful], 0, -np.inf)
        targets = hits / np.sqrt(hits.sum(axis=1) * self.wanted[useful])[:, None]
        kept = np.broadcast_to(np.arange(hits.shape[1]), hits.shape)
        if rng is not None and hits.shape[1] > _KEPT:
            sure = hits | (kept < _LIKELIEST)
            room = np.maximum(_KEPT - sure.sum(axis=1, keepdims=True), 1)
            offsets += ~sure * np.log(np.maximum((~sure).sum(axis=1, keepdims=True) / room, 1))
            kept = np.argsort(rng.random(hits.shape) - sure - hits, axis=1)[:, :_KEPT]
        cells = np.arange(len(hits))[:, None], kept
        return Examples(
            np.clip(features.transpose(0, 2, 1)[cells], -6e4, 6e4).astype(np.float16),
            offsets[cells].astype(np.float32),
            targets[cells].astype(np.float32),
        )


def cases_of(replay: Replay, score: Score, inputs: Inputs, run: Run) -> Iterator[Cases]:
    done = 0
    for batch in replay.batches():
        run.progress("replaying the held-out steps", done, len(replay))
        (answers, wanted), done = batch.answers(), done + len(batch)
        for places, people in batch.people(replay.graph.histories).blocks(inputs.items):
            yield _cases(people, answers[places], wanted[places], score, inputs)


def ndcg(hits: Mask, wanted: Rows) -> Floats:
    """NDCG@20, from the hits in the order of each list."""
    return per_user(hits, wanted, min(20, hits.shape[1]))["ndcg"]


def _cases(
    people: People, answers: sparse.csr_array, wanted: Rows, score: Score, inputs: Inputs
) -> Cases:
    everyone, scores = np.arange(len(people))[:, None], score.scores(people)
    if not inputs.repeats:
        scores[people.histories.people, people.histories.items] = -np.inf
    count = min(NOMINEES, inputs.items)
    best = np.argpartition(scores, -count, axis=1)[:, -count:]
    best = best[everyone, np.argsort(-scores[everyone, best], axis=1)]
    nominees = np.where(scores[everyone, best] > -np.inf, best, -1)
    pool = inputs.pool(people, nominees, scores[everyone, best])

    features = inputs.features(pool, np.where(pool.items < 0, 0, scores[everyone, pool.items]), {})
    return Cases(
        features,
        pool.items >= 0,
        hits_among(pool.items, answers),
        wanted,
        ndcg(hits_among(nominees[:, :20], answers), wanted),
    )
