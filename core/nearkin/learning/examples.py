"""Turns held-out steps into lists of candidates that a ranker can learn from."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Mask, Rows
from nearkin.evaluation.lists import hits_among
from nearkin.evaluation.metrics import per_user
from nearkin.learning.descent import Examples, Scaling
from nearkin.plugin.replay import Replay
from nearkin.plugin.run import Run
from nearkin.ranking.current import Current
from nearkin.ranking.entrants import Entrants
from nearkin.scoring.ranker import Inputs

_KEPT, _LIKELIEST = 64, 24  # of a list's candidates; all but the likeliest are a sample


class Cases(NamedTuple):
    """Some cases, each with all its candidates."""

    features: Floats  # (cases, features, candidates)
    names: list[str]  # whose each feature is
    items: Rows  # (cases, candidates)
    hits: Mask  # (cases, candidates)
    wanted: Rows  # (cases,)

    def among(self, kept: Mask) -> "Cases":
        return self._replace(items=np.where(kept, self.items, -1), hits=self.hits & kept)

    def examples(self, scaling: Scaling, rng: np.random.Generator | None = None) -> Examples:
        """Of those with a hit. With `rng`, most of the unlikely candidates are left out."""
        useful = np.flatnonzero(self.hits.any(axis=1))
        hits, offsets = self.hits[useful], np.where(self.items[useful] >= 0, 0, -np.inf)
        targets = hits / np.sqrt(hits.sum(axis=1) * self.wanted[useful])[:, None]
        kept = np.broadcast_to(np.arange(hits.shape[1]), hits.shape)
        if rng is not None and hits.shape[1] > _KEPT:
            real = np.isfinite(offsets)
            sure = hits | (real & (real.cumsum(axis=1) <= _LIKELIEST))
            room = np.maximum(_KEPT - sure.sum(axis=1, keepdims=True), 1)
            offsets += ~sure * np.log(
                np.maximum((real & ~sure).sum(axis=1, keepdims=True) / room, 1)
            )
            kept = np.argsort(rng.random(hits.shape) - real - sure - hits, axis=1)[:, :_KEPT]
        cells = np.arange(len(hits))[:, None], kept
        codes = scaling.codes(self.features[useful[:, None], :, kept])
        return Examples(codes, offsets[cells].astype(np.float32), targets[cells].astype(np.float32))


def cases_of(replay: Replay, current: Current, inputs: Inputs, run: Run) -> Iterator[Cases]:
    done = 0
    for batch in replay.batches():
        run.progress("replaying the held-out steps", done, len(replay))
        (answers, wanted), done = batch.answers(), done + len(batch)
        everyone = batch.people(replay.graph.histories)
        for places, people in everyone.blocks(max(len(current.items), Entrants.CELLS)):
            entrants = Entrants(current, inputs, people)
            hits = hits_among(items := entrants.pool.items, answers[places])
            yield Cases(entrants.features, entrants.names, items, hits, wanted[places])


def ndcg(hits: Mask, wanted: Rows) -> Floats:
    """NDCG@20, from the hits in the order of each list."""
    return per_user(hits, wanted, min(20, hits.shape[1]))["ndcg"]
