"""`Validation`: held-out user-item pairs, by which a method can tune itself or stop early."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from nearkin.arrays import Floats, Rows
from nearkin.data.graph import Graph
from nearkin.kernels.places import best_columns
from nearkin.ranks import ALONE, Ranks
from nearkin.scoring.embedding import Embedding

_BLOCK_CELLS = 1 << 23  # user-item scores that are computed at once


@dataclass(frozen=True, eq=False)
class Validation:
    """Pairs that `graph` was built without. Call it with an embedding to get its NDCG@20."""

    graph: Graph
    held_out: sparse.csr_array  # (users, items) of ones
    users: Rows  # the users with a held-out pair, shuffled, so that any prefix is a fair sample
    include_seen: bool = False  # whether a user's own items may be recommended again
    ranks: Ranks = ALONE  # in distributed training, metrics are averaged over all processes' users

    def __call__(self, embedding: Embedding, sample: int = 2000) -> float:
        return self.ndcg(lambda users: embedding.scores(self.graph, users), sample)

    def ndcg(self, score: Callable[[Rows], Floats], sample: int = 2000, k: int = 20) -> float:
        """Mean NDCG@k of `score`, which maps some users to a new (users, items) array."""
        k = min(k, len(self.graph.items))
        discounts = 1 / np.log2(np.arange(2, k + 2))
        gains = []
        for users in self.blocks(sample):
            held_out = self.held_out[users]
            lists = self.top(score(users), users, k)
            hits = np.take_along_axis(held_out.toarray(), lists, axis=1)
            n_held_out = np.diff(held_out.indptr)
            ideal_dcg = discounts.cumsum()[np.minimum(n_held_out, k) - 1]
            gains.append(hits @ discounts / ideal_dcg)
        ndcg_by_user = np.concatenate(gains)
        total, count = self.ranks.sum(np.array([ndcg_by_user.sum(), len(ndcg_by_user)]))
        return float(total / count)

    def first(self, sample: int) -> Rows:
        """This process's share of a sample of `sample` users."""
        return self.users[: self.ranks.part(sample)]

    def among(self, users: Rows) -> Self:
        """The validation restricted to these users, who keep their shuffled order."""
        rows = np.sort(users)
        new_row = np.full(len(self.graph.users), -1)
        new_row[rows] = np.arange(len(rows))
        kept = new_row[self.users]
        return replace(
            self, graph=self.graph.among(rows), held_out=self.held_out[rows], users=kept[kept >= 0]
        )

    def blocks(self, sample: int) -> Iterator[Rows]:
        """The first `sample` users, in blocks whose scores against all items are a small array."""
        users = self.first(sample)
        size = max(_BLOCK_CELLS // len(self.graph.items), 16)
        for start in range(0, len(users), size):
            yield users[start : start + size]

    def top(self, scores: Floats, users: Rows, k: int) -> Rows:
        """Each user's best k items, in order. Items that they may not get are set to -inf."""
        if not self.include_seen:
            scores[self.graph.matrix[users].nonzero()] = -np.inf
        scores[:, ~self.graph.offered] = -np.inf
        best = best_columns(np.ascontiguousarray(scores), k)
        order = np.argsort(-np.take_along_axis(scores, best, axis=1), axis=1)
        return np.take_along_axis(best, order, axis=1)
