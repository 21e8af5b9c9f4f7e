"""The MLP's last layer for many pairs at once, without a (users, items, hidden) array.

With the first layer applied to users and items apart, a pair's score is `relu(q + k) · w`. That
has the loops of a matrix product, and on the CPU it is compiled like one.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from nearkin import Floats, Rows
from nearkin_plugins.kernels.compiling import vectorised
from nearkin_plugins.kernels.threads import in_threads
from nearkin_plugins.neural.scores import pick

_CACHED_KEYS = 32
_BLOCK_CELLS = 1 << 26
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
        by_query, by_key = open_sums(queries, gradient, keys), open_sums(keys, gradient.T, queries)
        return _gradients(queries, keys, output, by_query, by_key)


class _ReluPairs(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, keys: Tensor, output: Tensor, user: Rows, item: Rows
    ) -> Tensor:
        ctx.save_for_backward(queries, keys, output)
        ctx.pairs, scores = (user, item), torch.empty(len(user))
        _pair_scores(user, item, *map(_array, (queries, keys, output, scores)))
        return scores

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        queries, keys, output = ctx.saved_tensors
        by_query, by_key = torch.zeros_like(queries), torch.zeros_like(keys)
        _pair_open_sums(*ctx.pairs, *map(_array, (queries, keys, gradient, by_query, by_key)))
        return *_gradients(queries, keys, output, by_query, by_key), None, None


def _gradients(
    queries: Tensor, keys: Tensor, output: Tensor, by_query: Tensor, by_key: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """From the open sums. An open unit gives q + k, so they serve the output weights too."""
    by_unit = (queries * by_query).sum(dim=0) + (keys * by_key).sum(dim=0)
    return by_query.mul_(output), by_key.mul_(output), by_unit


def blocked_scores(queries: Tensor, keys: Tensor, output: Tensor) -> Tensor:
    blocks = torch.split(queries, max(1, _BLOCK_CELLS // keys.numel()))
    return torch.cat([(block[:, None] + keys).relu_() @ output for block in blocks])


def blocked_open_sums(own: Tensor, gradient: Tensor, others: Tensor) -> Tensor:
    """For each row and hidden unit, the gradient summed over the pairs that open the unit."""
    size = max(1, _BLOCK_CELLS // others.numel())
    blocks = zip(torch.split(own, size), torch.split(gradient, size), strict=True)
    return torch.cat([((others > -x[:, None]) * g[:, :, None]).sum(dim=1) for x, g in blocks])


def compiled_scores(queries: Tensor, keys: Tensor, output: Tensor) -> Tensor:
    return _by_rows(_scores, [queries], [keys, output], len(keys))


def compiled_open_sums(own: Tensor, gradient: Tensor, others: Tensor) -> Tensor:
    return _by_rows(_open_sums, [own, gradient], [others.T], own.shape[1])


def _by_rows(
    kernel: Callable[..., None], split: list[Tensor], whole: list[Tensor], width: int
) -> Tensor:
    """Run `kernel(*split, *whole, result)`, with a share of the rows for each thread."""
    result, threads = torch.empty(len(split[0]), width), torch.get_num_threads()
    shares = (np.array_split(_array(part), threads) for part in (*split, result))
    common = [_array(part) for part in whole]
    jobs = zip(*shares, strict=True)
    list(in_threads(lambda job: kernel(*job[:-1], *common, job[-1]), jobs, threads))
    return result


def _array(tensor: Tensor) -> Floats:
    return tensor.detach().contiguous().numpy()


@vectorised
def _scores(queries: Floats, keys: Floats, output: Floats, result: Floats) -> None:
    for start in range(0, len(keys), _CACHED_KEYS):
        for row in range(len(queries)):
            for column in range(start, min(start + _CACHED_KEYS, len(keys))):
                score = _ZERO
                for unit in range(len(output)):
                    score += output[unit] * max(
                        queries[row, unit] + keys[np.uint64(column), unit], _ZERO
                    )
                result[row, column] = score


@vectorised
def _open_sums(own: Floats, gradient: Floats, others_by_unit: Floats, result: Floats) -> None:
    for row in range(len(own)):
        for unit in range(len(others_by_unit)):
            floor, total = -own[row, unit], _ZERO
            for other in range(gradient.shape[1]):
                total += gradient[row, other] * np.float32(others_by_unit[unit, other] > floor)
            result[row, unit] = total


@vectorised
def _pair_scores(
    user: Rows, item: Rows, queries: Floats, keys: Floats, output: Floats, result: Floats
) -> None:
    for pair in range(len(user)):
        query, key, score = queries[user[pair]], keys[item[pair]], _ZERO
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
        row, column, slope = user[pair], item[pair], gradient[pair]
        for unit in range(keys.shape[1]):
            passed = slope * np.float32(queries[row, unit] + keys[column, unit] > 0)
            by_query[row, unit] += passed
            by_key[column, unit] += passed
