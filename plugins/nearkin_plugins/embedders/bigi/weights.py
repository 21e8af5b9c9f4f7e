"""Multiplies node vectors by the weights of BiGI's encoder, which are full or diagonal matrices.

A full matrix costs dim² for each node, and a diagonal only dim, so long vectors use diagonals. A
diagonal is held as a vector. On the CPU, its product and gradients are compiled loops.
"""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from nearkin import Floats
from nearkin_plugins.kernels.compiling import vectorised
from nearkin_plugins.neural.pair_products import for_kernel


def identity(dim: int, diagonal: bool, times: float = 1.0) -> nn.Parameter:
    return nn.Parameter(times * (torch.ones(dim) if diagonal else torch.eye(dim)))


def activated(vectors: Tensor, weights: Tensor, slope: float) -> Tensor:
    """`leaky_relu(vectors @ weights)`."""
    if weights.ndim == 2:
        return functional.leaky_relu_(vectors @ weights, slope)
    return _diagonal_sum([(vectors, weights)], slope)


def weighted_sum(terms: Sequence[tuple[Tensor, Tensor]]) -> Tensor:
    """The sum of `vectors @ weights` over the terms."""
    vectors, weights = terms[0]
    if weights.ndim == 1:
        return _diagonal_sum(terms, slope=1.0)
    total = vectors @ weights
    for vectors, weights in terms[1:]:
        total.addmm_(vectors, weights)
    return total


def _diagonal_sum(terms: Sequence[tuple[Tensor, Tensor]], slope: float) -> Tensor:
    tensors = [tensor for term in terms for tensor in term]
    if not tensors[0].is_cpu:
        each = [functional.leaky_relu_(vectors * weights, slope) for vectors, weights in terms]
        return sum(each[1:], each[0])
    return cast(Tensor, _DiagonalSum.apply(slope, *tensors))  # type: ignore[no-untyped-call]


class _DiagonalSum(torch.autograd.Function):
    """`Σ leaky_relu(vectors * weights)`, given the vectors and the weights of each term in turn."""

    @staticmethod
    def forward(ctx: Any, slope: float, *tensors: Tensor) -> Tensor:
        ctx.slope = slope
        ctx.save_for_backward(*tensors)
        total = torch.empty(tensors[0].shape)
        for place in range(0, len(tensors), 2):
            vectors = for_kernel(tensors[place])
            weights = for_kernel(tensors[place + 1])
            _add_term(vectors, weights, for_kernel(total), np.float32(slope), place == 0)
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        tensors = ctx.saved_tensors
        gradients = []
        for vectors, weights in zip(tensors[::2], tensors[1::2], strict=True):
            by_vector = torch.empty(vectors.shape)
            by_weight = torch.zeros(weights.shape)
            _term_gradients(
                for_kernel(vectors),
                for_kernel(weights),
                for_kernel(gradient),
                for_kernel(by_vector),
                for_kernel(by_weight),
                np.float32(ctx.slope),
            )
            gradients += [by_vector, by_weight]
        return None, *gradients


@vectorised
def _add_term(
    vectors: Floats, weights: Floats, total: Floats, slope: np.float32, is_first: bool
) -> None:
    for row in range(len(vectors)):
        if is_first:
            total[row] = 0
        for column in range(len(weights)):
            product = vectors[row, column] * weights[column]
            total[row, column] += product if product > 0 else slope * product


@vectorised
def _term_gradients(
    vectors: Floats,
    weights: Floats,
    gradient: Floats,
    by_vector: Floats,
    by_weight: Floats,
    slope: np.float32,
) -> None:
    for row in range(len(vectors)):
        for column in range(len(weights)):
            value = vectors[row, column]
            weight = weights[column]
            passed = gradient[row, column] * (np.float32(1) if value * weight > 0 else slope)
            by_vector[row, column] = passed * weight
            by_weight[column] += passed * value
