"""How an encoded graph scores users against items, with gradients."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from nearkin import Rows

_CACHED_CELLS = 1 << 20


def pick(vectors: Tensor, rows: Rows) -> Tensor:
    """`vectors[rows]`, with a faster backward pass than indexing has."""
    return vectors.index_select(0, torch.as_tensor(rows, dtype=torch.int64, device=vectors.device))


def unit_length(vectors: Tensor, times: float = 1.0) -> Tensor:
    """Scale each row to the length `times`."""
    # One factor for each row: dividing the whole table triples the cost of the backward pass.
    lengths: Tensor = torch.linalg.vector_norm(vectors, dim=1, keepdim=True)
    return vectors * (times / lengths.clamp(min=1e-12))


def blocks(queries: Tensor, items: int) -> Sequence[Tensor]:
    """Split the queries into blocks whose scores for `items` items fit in a CPU's cache."""
    return torch.split(queries, max(_CACHED_CELLS // items, 16)) if queries.is_cpu else [queries]


def log_sums(grids: Iterable[Tensor]) -> Tensor:
    """The `logsumexp` of each row of the score blocks, which are overwritten."""
    return torch.cat([_LogSums.apply(grid) for grid in grids])  # type: ignore[no-untyped-call]


class _LogSums(torch.autograd.Function):
    """An in-place `logsumexp` that keeps its exponentials for the backward pass.

    torch's own computes them again, and allocates four more arrays of that size.
    """

    @staticmethod
    def forward(ctx: Any, grid: Tensor) -> Tensor:
        top = grid.amax(dim=1, keepdim=True)
        ctx.odds = grid.detach().sub_(top).exp_()
        ctx.totals = totals = ctx.odds.sum(dim=1, keepdim=True)
        return top.add_(totals.log())[:, 0]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        slopes: Tensor = vars(ctx).pop("odds").mul_(gradient[:, None] / ctx.totals)
        return slopes


@dataclass(frozen=True, eq=False)
class Scores:
    """The dot product of a user's query and an item's key, plus the item's bias."""

    queries: Tensor  # (users, width)
    keys: Tensor  # (items, width)
    bias: Tensor  # (items,)

    def pairs(self, user: Rows, item: Rows) -> Tensor:
        """The score of each pair `(user[i], item[i])`."""
        return (pick(self.queries, user) * pick(self.keys, item)).sum(dim=1) + pick(self.bias, item)

    def grids(self, users: Rows, items: Rows, offsets: Tensor | float = 0.0) -> Iterator[Tensor]:
        """Yield the (users, items) score matrix in blocks of users, plus each item's offset."""
        keys = pick(self.keys, items).T
        bias = pick(self.bias, items) + offsets
        for queries in blocks(pick(self.queries, users), len(items)):
            yield torch.addmm(bias, queries, keys)
