"""Blends several embeddings into one.

A weighted sum of dot products is a single dot product of the concatenated vectors.
"""

from collections.abc import Sequence

import numpy as np

from nearkin.data.graph import Graph
from nearkin.scoring.embedding import Embedding
from nearkin.scoring.signal import Weighted

_USERS = 200
_TOP = 100
_BLOCK_CELLS = 1 << 23
_FEWEST_AT_ONCE = 25  # users; each block reads all the keys


def can_blend(parts: Sequence[Embedding]) -> bool:
    return all(part.mlp is None for part in parts)


def score_scale(embedding: Embedding, graph: Graph) -> float:
    """The mean standard deviation of users' top scores, for putting methods on one scale."""
    users = np.unique(np.linspace(0, len(graph.users) - 1, _USERS).astype(int))
    top = min(_TOP, len(graph.items))
    at_once = max(_BLOCK_CELLS // len(graph.items), _FEWEST_AT_ONCE)
    blocks = np.array_split(users, -(-len(users) // at_once))
    best = [np.partition(embedding.scores(graph, block), -top)[:, -top:] for block in blocks]
    return float(np.vstack(best).std(axis=1).mean()) or 1.0


def blend(parts: Sequence[Embedding], weights: Sequence[float]) -> Embedding:
    """The embedding whose score is the weighted sum of theirs. Each needs its fold-in."""
    pairs = list(zip(parts, np.asarray(weights, np.float32), strict=True))
    biases = [weight * part.bias for part, weight in pairs if part.bias is not None]
    return Embedding(
        queries=np.hstack([part.queries for part in parts]),
        keys=np.hstack([weight * part.keys for part, weight in pairs]),
        bias=np.sum(biases, axis=0) if biases else None,
        fold_in=tuple(fold_in for part in parts for fold_in in part.fold_in),
        signals=tuple(Weighted(s, float(w)) for part, w in pairs for s in part.score.signals),
    )
