"""BiGI's MLP output and its gradients for many pairs, without a (users, items, hidden) array.

The MLP's first layer is applied to users and items separately, which gives a "query" q for each
user and a "key" k for each item. A pair's score is then `relu(q + k) · w`. That has the loops of a
matrix product, and on the CPU it is compiled like one.

A hidden unit is "open" for a pair if `q + k > 0`. The backward pass is built from "open sums": for
each query or key and each unit, the gradient summed over the pairs in which the unit is open.
"""

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from nearkin import Floats, Rows
from nearkin_plugins.kernels.compiling import vectorised
from nearkin_plugins.kernels.threads import in_threads
from nearkin_plugins.neural.pair_products import for_kernel
from nearkin_plugins.neural.scores import pick

_CACHED_KEYS = 1024  # items that the CPU kernel scores at a time
_BLOCK_CELLS = 1 << 26  # of a (users, items, hidden) block, off the CPU
_ZERO = np.float32(0)


def relu_grid(queries: Tensor, keys: Tensor, output: Tensor) -> Tensor:
    """`relu(query + key) · output` for every query and key: (queries, keys)."""
    return cast(Tensor, _ReluGrid.apply(queries, keys, output))  # type: ignore[no-untyped-call]


def relu_pairs(queries: Tensor, keys: Tensor, output: Tensor, user: Rows, item: Rows) -> Tensor:
    """`relu(queries[user] + keys[item]) · output`."""
    if not keys.is_cpu:
        return (pick(queries, user) + pick(keys, item)).relu_() @ output
    rows = user.astype(np.uint32), item.astype(np.uint32)  # one type is compiled once
    return cast(Tensor, _ReluPairs.apply(queries, keys, output, *rows))  # type: ignore[no-untyped-call]


class _ReluGrid(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor, output: Tensor) -> Tensor:
        ctx.save_for_backward(queries, keys, output)
        return (compiled_scores if keys.is_cpu else blocked_scores)(queries, keys, output)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        queries, keys, output = ctx.saved_tensors
        open_sums = compiled_open_sums if keys.is_cpu else blocked_open_sums
        return _gradients(queries, keys, output, *open_sums(queries, keys, gradient))


class _ReluPairs(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, keys: Tensor, output: Tensor, user: Rows, item: Rows
    ) -> Tensor:
        ctx.save_for_backward(queries, keys, output)
        ctx.pairs = (user, item)
        scores = torch.empty(len(user))
        _pair_scores(user, item, *map(for_kernel, (queries, keys, output, scores)))
        return scores

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        queries, keys, output = ctx.saved_tensors
        by_query = torch.zeros_like(queries)
        by_key = torch.zeros_like(keys)
        _pair_open_sums(*ctx.pairs, *map(for_kernel, (queries, keys, gradient, by_query, by_key)))
        return *_gradients(queries, keys, output, by_query, by_key), None, None


def _gradients(
    queries: Tensor, keys: Tensor, output: Tensor, by_query: Tensor, by_key: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The three inputs' gradients. An open unit gives q + k, so the sums serve `output` too."""
    by_unit = (queries * by_query).sum(dim=0) + (keys * by_key).sum(dim=0)
    return by_query.mul_(output), by_key.mul_(output), by_unit


def blocked_scores(queries: Tensor, keys: Tensor, output: Tensor) -> Tensor:
    blocks = torch.split(queries, max(1, _BLOCK_CELLS // keys.numel()))
    return torch.cat([(block[:, None] + keys).relu_() @ output for block in blocks])


def blocked_open_sums(queries: Tensor, keys: Tensor, gradient: Tensor) -> tuple[Tensor, Tensor]:
    """For each query or key and each unit, the gradient summed over the pairs that open it."""
    size = max(1, _BLOCK_CELLS // keys.numel())
    by_query = []
    by_key = torch.zeros_like(keys)
    for block, slopes in zip(torch.split(queries, size), torch.split(gradient, size), strict=True):
        passed = (keys > -block[:, None]) * slopes[:, :, None]
        by_query.append(passed.sum(dim=1))
        by_key += passed.sum(dim=0)
    return torch.cat(by_query), by_key


def compiled_scores(queries: Tensor, keys: Tensor, output: Tensor) -> Tensor:
    scores = torch.zeros(len(queries), len(keys))
    _shared_out(_scores, [queries, scores], [keys.T, output])
    return scores


def compiled_open_sums(queries: Tensor, keys: Tensor, gradient: Tensor) -> tuple[Tensor, Tensor]:
    by_query = torch.zeros(queries.T.shape)
    by_key = torch.zeros(keys.T.shape)
    _shared_out(_open_sums, [queries.T, keys.T, by_query, by_key], [gradient])
    return by_query.T, by_key.T


def _shared_out(
    kernel: Callable[..., None], split: Sequence[Tensor], whole: Sequence[Tensor]
) -> None:
    """Run `kernel(*split, *whole)`, with a share of the rows of `split` for each thread."""
    threads = torch.get_num_threads()
    common = [for_kernel(part) for part in whole]
    jobs = zip(*(np.array_split(for_kernel(part), threads) for part in split), strict=True)
    list(in_threads(lambda job: kernel(*job, *common), jobs, threads))


@vectorised
def _scores(queries: Floats, result: Floats, keys_by_unit: Floats, output: Floats) -> None:
    for start in range(0, result.shape[1], _CACHED_KEYS):
        for row in range(len(queries)):
            scores = result[row, start : start + _CACHED_KEYS]
            for unit in range(len(output)):
                query = queries[row, unit]
                keys = keys_by_unit[unit, start:]
                weight = output[unit]
                for column in range(len(scores)):
                    scores[column] += weight * max(query + keys[column], _ZERO)


@vectorised
def _open_sums(
    queries: Floats, keys: Floats, by_query: Floats, by_key: Floats, gradient: Floats
) -> None:
    """Fill `by_query` and `by_key`. Every array but `gradient` has a row for each hidden unit."""
    for row in range(len(gradient)):
        for unit in range(len(keys)):
            floor = -queries[unit, row]
            total = _ZERO
            for column in range(keys.shape[1]):
                slope = gradient[row, column]
                passed = slope if keys[unit, column] > floor else _ZERO
                by_key[unit, column] += passed
                total += passed
            by_query[unit, row] = total


@vectorised
def _pair_scores(
    user: Rows, item: Rows, queries: Floats, keys: Floats, output: Floats, result: Floats
) -> None:
    for pair in range(len(user)):
        query = queries[user[pair]]
        key = keys[item[pair]]
        score = _ZERO
        for unit in range(len(output)):
            score += output[unit] * max(query[unit] + key[unit], _ZERO)
        result[pair] = score


@vectorised
def _pair_open_sums(
    user: Rows,
    item: Rows,
    queries: Floats,
    keys: Floats,
    gradient: Floats,
    by_query: Floats,
    by_key: Floats,
) -> None:
    for pair in range(len(user)):
        row = user[pair]
        column = item[pair]
        slope = gradient[pair]
        for unit in range(keys.shape[1]):
            passed = slope * np.float32(queries[row, unit] + keys[column, unit] > 0)
            by_query[row, unit] += passed
            by_key[column, unit] += passed
