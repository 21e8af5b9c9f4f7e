"""The differentiable user-item scores that the neural methods' losses are computed from.

`Scores` holds the encoded vectors: "queries" for users and "keys" for items. The helpers above it
are common torch operations with a cheaper backward pass.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor

from nearkin import Rows
from nearkin_plugins.neural.pair_products import pair_products

_CACHED_CELLS = 1 << 20  # scores in one block on the CPU
_SHORTEST = 1e-12  # a floor on a vector's length, against division by zero


def pick(vectors: Tensor, rows: Rows) -> Tensor:
    """`vectors[rows]`, with a faster backward pass than indexing has."""
    return vectors.index_select(0, torch.as_tensor(rows, dtype=torch.int64, device=vectors.device))


def unit_length(vectors: Tensor, times: float = 1.0) -> Tensor:
    """Scale each row to the length `times`."""
    return cast(Tensor, _UnitLength.apply(vectors, times))  # type: ignore[no-untyped-call]


class _UnitLength(torch.autograd.Function):
    """Its backward pass allocates one table, where autograd's own allocates several."""

    @staticmethod
    def forward(ctx: Any, vectors: Tensor, times: float) -> Tensor:
        lengths: Tensor = torch.linalg.vector_norm(vectors, dim=1, keepdim=True)
        ctx.times = times
        ctx.factors = times / lengths.clamp(min=_SHORTEST)
        scaled: Tensor = vectors * ctx.factors
        ctx.save_for_backward(scaled)
        return scaled

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        """A change along a row itself has no effect, so that part of its gradient is taken out."""
        [scaled] = ctx.saved_tensors
        result = gradient * scaled
        along = result.sum(dim=1, keepdim=True)
        torch.addcmul(gradient, scaled, along, value=-1 / ctx.times**2, out=result)
        return result.mul_(ctx.factors), None


def blocks(
    of_users: Tensor, of_items: Tensor, sizes: Sequence[int] | None
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield blocks of users whose scores fit in a CPU's cache, each with the items that it meets.

    With `sizes`, the items are runs of these lengths, and an equal share of the users meets each.
    """
    runs = [of_items] if sizes is None else torch.split(of_items, list(sizes))
    share, rest = divmod(len(of_users), len(runs))
    groups = torch.split(of_users, [share + (place < rest) for place in range(len(runs))])
    for group, items in zip(groups, runs, strict=True):
        at_once = max(_CACHED_CELLS // len(items), 16) if group.is_cpu else len(group)
        for users in torch.split(group, at_once):
            yield users, items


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
        if self.keys.is_cpu:
            products = pair_products(self.queries, self.keys, user, item)
        else:
            products = (pick(self.queries, user) * pick(self.keys, item)).sum(dim=1)
        return products + pick(self.bias, item)

    def grids(
        self,
        users: Rows,
        items: Rows,
        offsets: Tensor | float = 0.0,
        sizes: Sequence[int] | None = None,
    ) -> Iterator[Tensor]:
        """Yield the (users, items) score matrix in `blocks`, plus each item's offset."""
        queries = pick(self.queries, users)
        with_keys = blocks(queries, pick(self.keys, items), sizes)
        with_biases = blocks(queries, pick(self.bias, items) + offsets, sizes)
        for (block, keys), (_, bias) in zip(with_keys, with_biases, strict=True):
            yield torch.addmm(bias, block, keys.T)
