"""Blends the embeddings of several methods into one, which is stored and served as any other.

A weighted sum of dot products is a single dot product of the concatenated vectors.
"""

import math
from collections.abc import Sequence

import numpy as np

from nearkin.data.graph import Graph
from nearkin.scoring.embedding import Embedding
from nearkin.scoring.signal import Weighted

_SAMPLED_USERS = 200  # whose scores measure a method's scale
_TOP_SCORES = 100  # of each sampled user
_BLOCK_CELLS = 1 << 23  # scores that are held at once
_FEWEST_AT_ONCE = 25  # users; each block reads all the keys


def can_blend(parts: Sequence[Embedding]) -> bool:
    """False if any of them scores with an MLP, since only dot products can be concatenated."""
    return all(part.mlp is None for part in parts)


def score_scale(embedding: Embedding, graph: Graph) -> float:
    """The mean standard deviation of users' top scores, for putting methods on one scale."""
    evenly_spaced = np.linspace(0, len(graph.users) - 1, _SAMPLED_USERS)
    users = np.unique(evenly_spaced.astype(int))
    top = min(_TOP_SCORES, len(graph.items))
    at_once = max(_BLOCK_CELLS // len(graph.items), _FEWEST_AT_ONCE)
    best = []
    for block in np.array_split(users, math.ceil(len(users) / at_once)):
        scores = embedding.scores(graph, block)
        best.append(np.partition(scores, -top)[:, -top:])
    deviations = np.vstack(best).std(axis=1)
    return float(deviations.mean()) or 1.0


def blend(parts: Sequence[Embedding], weights: Sequence[float]) -> Embedding:
    """The embedding whose score is the weighted sum of the parts'. Each needs its `fold_in`."""
    weighted = list(zip(parts, np.asarray(weights, np.float32), strict=True))
    biases = [weight * part.bias for part, weight in weighted if part.bias is not None]
    signals = [
        Weighted(signal, float(weight))
        for part, weight in weighted
        for signal in part.score.signals
    ]
    return Embedding(
        queries=np.hstack([part.queries for part in parts]),
        keys=np.hstack([weight * part.keys for part, weight in weighted]),
        bias=np.sum(biases, axis=0) if biases else None,
        fold_in=tuple(encoder for part in parts for encoder in part.fold_in),
        signals=tuple(signals),
    )
