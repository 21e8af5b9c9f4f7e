"""How an encoded graph scores users against items, with gradients."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

from nearkin import Rows


def pick(vectors: Tensor, rows: Rows) -> Tensor:
    """`vectors[rows]`, with a faster backward pass than indexing has."""
    return vectors.index_select(0, torch.as_tensor(rows, dtype=torch.int64, device=vectors.device))


def unit_length(vectors: Tensor, times: float = 1.0) -> Tensor:
    # One factor for each row: dividing the whole table costs three times as much going back.
    lengths: Tensor = torch.linalg.vector_norm(vectors, dim=1, keepdim=True)
    return vectors * (times / lengths.clamp(min=1e-12))


@dataclass(frozen=True, eq=False)
class Scores(ABC):
    """A match of a user's query and an item's key, plus the item's bias."""

    queries: Tensor  # (users, width)
    keys: Tensor  # (items, width)
    bias: Tensor  # (items,)

    def pairs(self, user: Rows, item: Rows) -> Tensor:
        """Each user against the item beside it."""
        return self._match_pairs(user, item) + pick(self.bias, item)

    def grid(self, users: Rows, items: Rows) -> Tensor:
        """Each of the users against each of the items."""
        match = self._match_grid(pick(self.queries, users), pick(self.keys, items))
        return match.add_(pick(self.bias, items))

    @abstractmethod
    def _match_pairs(self, user: Rows, item: Rows) -> Tensor: ...

    @abstractmethod
    def _match_grid(self, queries: Tensor, keys: Tensor) -> Tensor: ...


class DotScores(Scores):
    def _match_pairs(self, user: Rows, item: Rows) -> Tensor:
        return (pick(self.queries, user) * pick(self.keys, item)).sum(dim=1)

    def _match_grid(self, queries: Tensor, keys: Tensor) -> Tensor:
        return queries @ keys.T
