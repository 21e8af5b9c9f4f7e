"""The random walks of DeepWalk, node2vec and struc2vec.

Each kind is a `Walker`, a function from start nodes to walks, so that walks can be streamed.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from nearkin import Floats, Rows
from nearkin_plugins.kernels.compiling import inlined, kernel
from nearkin_plugins.kernels.rowwise import transitions
from nearkin_plugins.kernels.sampling import Choices, Dice, draw, uniform

# (starts, length, dice) -> (starts, length). After a dead end, a walk is filled with -1.
Walker: TypeAlias = Callable[[Rows, int, Dice], Rows]

_PATIENCE = 64  # rejections, before a step is drawn by going through all the neighbours


def first_order(adjacency: sparse.csr_array) -> Walker:
    """Walks that follow each edge in proportion to its weight."""
    return partial(_first_order, Choices.of_rows(adjacency))


def second_order(adjacency: sparse.csr_array, p: float, q: float) -> Walker:
    """node2vec's walks: an edge's weight is divided by p to go back, and by q to go further away.

    Steps are drawn by rejection, which needs no table for each edge.
    """
    if p == q == 1:
        return first_order(adjacency)
    bias = _Bias(back=1 / p, away=1 / q, shares=transitions(adjacency).data)
    return partial(_second_order, Choices.of_rows(adjacency), bias)


def multilayer(layers: sparse.csr_array, up: Floats, stay: float) -> Walker:
    """struc2vec's walks, over a graph with a row for each layer and node, lowest layer first.

    A walk steps within its layer with the chance `stay`. Otherwise it changes layer, upward with
    the chance `up[row]`, and emits no node.
    """
    return partial(_multilayer, Choices.of_rows(layers), up, layers.shape[1], stay)


@kernel
def _first_order(edges: Choices, starts: Rows, length: int, dice: Dice) -> Rows:
    walks = np.full((len(starts), length), -1, np.int32)
    for walk in range(len(starts)):
        walks[walk, 0] = starts[walk]
    # All walks advance together, so that their cache misses overlap.
    for step in range(1, length):
        for walk in range(len(starts)):
            if walks[walk, step - 1] >= 0:
                walks[walk, step] = draw(edges, walks[walk, step - 1], dice)
    return walks


class _Bias(NamedTuple):
    """node2vec's factors on an edge's weight: `back` is 1/p, and `away` is 1/q."""

    back: float
    away: float
    shares: Floats  # (edges,) each edge's share of the weight that leaves its source


@kernel
def _second_order(edges: Choices, bias: _Bias, starts: Rows, length: int, dice: Dice) -> Rows:
    walks = np.full((len(starts), length), -1, np.int32)
    for walk in range(len(starts)):
        last = starts[walk]
        node = draw(edges, last, dice)
        walks[walk, 0] = last
        walks[walk, 1] = node
        for step in range(2, length):
            if node < 0 or edges.starts[node] == edges.starts[node + 1]:
                break
            following = _biased_step(edges, bias, last, node, dice)
            last = node
            node = following
            walks[walk, step] = node
    return walks


@inlined
def _biased_step(edges: Choices, bias: _Bias, last: int, node: int, dice: Dice) -> int:
    """Draw the node after `node` by rejection sampling, for a walk that came from `last`."""
    floor = min(1.0, bias.away, bias.back)
    ceiling = max(1.0, bias.away)
    # The return edge's weight above the ceiling is drawn separately, so that a small p causes no
    # rejections.
    way_back = _find(edges, node, last) if bias.back > ceiling else -1
    excess = (bias.back - ceiling) * bias.shares[way_back] if way_back >= 0 else 0.0
    for _ in range(_PATIENCE):
        height = uniform(dice) * (ceiling + excess)
        if height >= ceiling:
            return last
        candidate = draw(edges, node, dice)
        if height < floor or height < _factor(edges, bias, last, candidate):
            return candidate
    chosen = -1
    total = 0.0
    for edge in range(edges.starts[node], edges.starts[node + 1]):
        weight = bias.shares[edge] * _factor(edges, bias, last, edges.columns[edge])
        total += weight
        if uniform(dice) * total <= weight:
            chosen = edges.columns[edge]
    return chosen


@inlined
def _factor(edges: Choices, bias: _Bias, last: int, candidate: int) -> float:
    """node2vec's factor on the step to `candidate`, by its distance from the previous node."""
    if candidate == last:
        return bias.back
    return 1.0 if _find(edges, last, candidate) >= 0 else bias.away


@inlined
def _find(edges: Choices, source: int, target: int) -> int:
    """The position of an edge in `edges.columns`, by binary search, or -1 if there is none."""
    low = edges.starts[source]
    count = edges.starts[source + 1] - edges.starts[source]
    while count > 1:
        half = count >> 1
        low += half * (edges.columns[low + half] <= target)
        count -= half
    return int(low) if count and edges.columns[low] == target else -1


@kernel
def _multilayer(
    edges: Choices, up: Floats, nodes: int, stay: float, starts: Rows, length: int, dice: Dice
) -> Rows:
    walks = np.full((len(starts), length), -1, np.int32)
    for walk in range(len(starts)):
        node = walks[walk, 0] = starts[walk]
        layer = 0  # as the number of its first row
        for step in range(1, length):
            while uniform(dice) >= stay:
                layer += nodes if uniform(dice) < up[layer + node] else -min(layer, nodes)
            node = walks[walk, step] = draw(edges, layer + node, dice)
            if node < 0:
                break
    return walks
