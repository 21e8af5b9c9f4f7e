"""Skip-gram with hierarchical softmax (Morin and Bengio, 2005), for the random-walk methods.

Graph nodes are the leaves of a Huffman tree. A node is predicted as the left or right turn at each
fork (inner node) on its path.
"""

from typing import NamedTuple

import numpy as np

from nearkin import Floats, Rows
from nearkin_plugins.kernels.compiling import kernel
from nearkin_plugins.kernels.sampling import Dice, uniform
from nearkin_plugins.kernels.simd import LANES, SOURCES, logistic_step, new_step, prefetch


class Paths(NamedTuple):
    """The path from each node's leaf to the root of the Huffman tree, in CSR layout."""

    starts: Rows  # (nodes + 1,)
    forks: Rows  # (steps,) rows of the output table
    turns: Rows  # (steps,) 0 or 1

    @classmethod
    def of(cls, counts: Floats) -> "Paths":
        """Build the Huffman tree of the nodes' counts, so that frequent nodes get short paths."""
        order = np.argsort(counts, kind="stable")
        parents, turns, depths = _huffman(counts.astype(np.float64), order)
        starts = np.concatenate([[0], np.cumsum(depths[: len(counts)])])
        return cls(starts, *_trace(parents, turns, starts))


@kernel
def _huffman(counts: Floats, order: Rows) -> tuple[Rows, Rows, Rows]:
    """The parent, side and depth of each tree node: leaves first, then forks, the root last.

    `order` sorts the leaves by ascending count.
    """
    leaves = len(counts)
    size = 2 * len(counts) - 1
    parents = np.zeros(size, np.int64)
    turns = np.zeros(size, np.int64)
    depths = np.zeros(size, np.int64)
    sums = np.zeros(size)
    # The heads of two queues, both in rising order.
    leaf = 0
    fork = leaves
    for parent in range(leaves, size):
        for turn in range(2):
            if leaf < leaves and (fork == parent or counts[order[leaf]] <= sums[fork]):
                child = order[leaf]
                count = counts[order[leaf]]
                leaf = leaf + 1
            else:
                child = fork
                count = sums[fork]
                fork = fork + 1
            parents[child] = parent
            turns[child] = turn
            sums[parent] += count
    for child in range(size - 2, -1, -1):
        depths[child] = depths[parents[child]] + 1
    return parents, turns, depths


@kernel
def _trace(parents: Rows, sides: Rows, starts: Rows) -> tuple[Rows, Rows]:
    """Follow each leaf up to the root, to fill the `forks` and `turns` of `Paths`."""
    leaves = len(starts) - 1
    forks = np.empty(starts[-1], np.int32)
    turns = np.empty(starts[-1], np.int8)
    for leaf in range(leaves):
        node = leaf
        for step in range(starts[leaf], starts[leaf + 1]):
            forks[step] = parents[node] - leaves
            turns[step] = sides[node]
            node = parents[node]
    return forks, turns


@kernel
def learn_walks(
    inputs: Floats, outputs: Floats, paths: Paths, walks: Rows, window: int, rate: float, dice: Dice
) -> None:
    """Train skip-gram on walks: each node is predicted from the nodes around it.

    The window's radius is drawn for each centre node, from 1 to `window`.
    """
    sources, targets, labels, rates = new_step()
    for walk in walks:
        length = len(walk)
        while walk[length - 1] < 0:
            length -= 1
        for centre in range(length):
            prefetch(inputs, walk[min(centre + window, length - 1)])
            reach = 1 + int(uniform(dice) * window)
            first = max(centre - reach, 0)
            last = min(centre + reach, length - 1)
            start = paths.starts[walk[centre]]
            end = paths.starts[walk[centre] + 1]
            for block in range(first, last, SOURCES):
                for i in range(SOURCES):
                    position = min(block + i, last - 1)
                    sources[i] = walk[position + (position >= centre)]
                for group in range(start, end, LANES):
                    for lane in range(LANES):
                        fork = min(group + lane, end - 1)
                        targets[lane] = paths.forks[fork]
                        labels[lane] = paths.turns[fork]
                        for i in range(SOURCES):
                            rates[i, lane] = rate * (block + i < last and group + lane < end)
                    logistic_step(inputs, outputs, sources, targets, labels, rates)
