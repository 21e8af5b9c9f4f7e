"""The dot products of many user-item pairs, with gradients, compiled for the CPU."""

from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from nearkin import Floats, Rows
from nearkin_plugins.kernels.compiling import vectorised

_ZERO = np.float32(0)


def pair_products(queries: Tensor, keys: Tensor, user: Rows, item: Rows) -> Tensor:
    """`queries[user] · keys[item]`, without a copy of the two vectors of every pair."""
    rows = user.astype(np.uint32), item.astype(np.uint32)  # one type is compiled once
    return cast(Tensor, _PairProducts.apply(queries, keys, *rows))  # type: ignore[no-untyped-call]


def for_kernel(tensor: Tensor) -> Floats:
    """A CPU tensor as a contiguous array. It shares the memory of a contiguous tensor."""
    return tensor.detach().contiguous().numpy()


class _PairProducts(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor, user: Rows, item: Rows) -> Tensor:
        ctx.save_for_backward(queries, keys)
        ctx.pairs = (user, item)
        products = torch.empty(len(user))
        _products(user, item, *map(for_kernel, (queries, keys, products)))
        return products

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        queries, keys = ctx.saved_tensors
        user, item = ctx.pairs
        by_query = torch.zeros(queries.shape)
        by_key = torch.zeros(keys.shape)
        _add_multiples(user, item, *map(for_kernel, (gradient, keys, by_query)))
        _add_multiples(item, user, *map(for_kernel, (gradient, queries, by_key)))
        return by_query, by_key, None, None


@vectorised
def _products(user: Rows, item: Rows, queries: Floats, keys: Floats, result: Floats) -> None:
    for pair in range(len(user)):
        query = queries[user[pair]]
        key = keys[item[pair]]
        product = _ZERO
        for column in range(len(key)):
            product += query[column] * key[column]
        result[pair] = product


@vectorised
def _add_multiples(
    receiver: Rows, sender: Rows, factors: Floats, vectors: Floats, sums: Floats
) -> None:
    """`sums[receiver] += factors * vectors[sender]`, in which a receiver may come many times."""
    for pair in range(len(receiver)):
        total = sums[receiver[pair]]
        vector = vectors[sender[pair]]
        factor = factors[pair]
        for column in range(len(vector)):
            total[column] += factor * vector[column]
