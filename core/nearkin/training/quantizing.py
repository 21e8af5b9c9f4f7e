"""Shrinks a large model: quantizes it to int8, and drops arrays that others determine.

Most of the work is on the vectors of the items (keys), of the users (queries), and of the fold-in,
which makes a query from a history. The fold-in's vectors share the keys' bytes where they are only
rescaled keys, and the columns of the queries that the fold-in reproduces are not stored.
"""

from dataclasses import replace

import numpy as np

from nearkin.arrays import Floats
from nearkin.data.histories import Histories
from nearkin.scoring.fold_in import FoldIn
from nearkin.scoring.match import Match
from nearkin.scoring.quantized import Int8Matrix, blocks_of
from nearkin.scoring.score import Score
from nearkin.trained.model import TrainedModel
from nearkin.training.indexing import QUICK_SCAN, Probes

_KEPT = 0.99  # the least recall of the exact top 10, after quantizing and the index's misses
_SAMPLE = 64  # about this many users check that the fold-in reproduces the queries


def quantized(model: TrainedModel) -> TrainedModel:
    """The int8 model, or the original if it is small, searched exactly, or would lose recall."""
    score = model.score
    if model.index.index.exact or np.prod(score.match.keys.shape) < QUICK_SCAN:
        return model
    signals = tuple(signal.quantized() for signal in score.signals)
    narrow = Score(_narrowed(score.match, model.graph.pairs), signals)
    probes = Probes.of(score, model.histories)
    kept = probes.recall(replace(probes, score=narrow).best) * model.index.recall
    return replace(model, score=narrow) if kept >= _KEPT else model


def _narrowed(match: Match, pairs: Histories) -> Match:
    """The vectors as int8, without those that can be derived. `pairs` has each user's items."""
    keys = Int8Matrix.of(match.keys[:])
    queries = match.queries[:]
    encoders = [
        replace(encoder, vectors=_as_scaled(encoder.vectors[:], match.keys[:], keys))
        if isinstance(encoder, FoldIn)
        else encoder
        for encoder in match.encoders
    ]
    first = match.encoders[0]
    users = np.arange(len(pairs))[:: len(pairs) // _SAMPLE + 1]
    is_linear = isinstance(first, FoldIn) and match.mlp is None
    if is_linear and _same(first(pairs.take(users)), queries[users, : first.dim]):
        queries = queries[:, first.dim :]
    return replace(match, queries=Int8Matrix.of(queries), keys=keys, encoders=tuple(encoders))


def _as_scaled(vectors: Floats, keys: Floats, narrow: Int8Matrix) -> Int8Matrix:
    """Quantize `vectors`, sharing the keys' codes if they differ only by row and column scales."""
    keys = keys[:, : vectors.shape[1]]
    fullest = np.count_nonzero(keys, axis=1).argmax()
    columns = _ratios(vectors[fullest], keys[fullest])
    rows = np.empty(len(keys), np.float32)
    for block in blocks_of(*keys.shape):
        scaled = keys[block] * columns
        rows[block] = _ratios(np.vecdot(vectors[block], scaled), np.vecdot(scaled, scaled))
        if not _same(rows[block, None] * scaled, vectors[block]):
            return Int8Matrix.of(vectors)
    return Int8Matrix(narrow.codes, rows * narrow.rows, columns * narrow.columns[: len(columns)])


def _ratios(above: Floats, below: Floats) -> Floats:
    return np.asarray(np.divide(above, below, out=np.zeros_like(above), where=below != 0))


def _same(these: Floats, those: Floats) -> bool:
    """Whether two matrices are equal up to rounding, relative to each row's largest value."""
    return bool((np.abs(these - those).max(axis=1) <= 1e-4 * np.abs(those).max(axis=1)).all())
