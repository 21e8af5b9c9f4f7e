"""Trains node vectors by skip-gram (word2vec) on random walks, as DeepWalk and node2vec do.

The walks are never stored: one thread makes a batch, learns from it and drops it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin import Floats, Rows, Run
from nearkin_plugins.kernels import hierarchical_softmax, negative_sampling
from nearkin_plugins.kernels.descent import descend, random_table, trained
from nearkin_plugins.kernels.sampling import Dice, new_dice
from nearkin_plugins.kernels.simd import aligned_zeros
from nearkin_plugins.kernels.threads import in_threads
from nearkin_plugins.kernels.walks import Walker

_BATCH_STEPS = 1 << 16  # nodes in all the walks of one batch, roughly
_COUNTED_ROUNDS = 4  # enough to tell how often a node is visited


@dataclass(frozen=True)
class Corpus:
    """`rounds` walks from every node, which are never stored."""

    walker: Walker
    nodes: int
    rounds: int
    length: int

    @property
    def batches_per_round(self) -> int:
        return min(self.nodes, -(-self.nodes * self.length // _BATCH_STEPS))

    def starts(self, rounds: int, rng: np.random.Generator) -> Iterator[Rows]:
        """Batches of start nodes. Each round has every node once, in a new random order."""
        for _ in range(rounds):
            yield from np.array_split(rng.permutation(self.nodes), self.batches_per_round)

    def visits(self, run: Run) -> Floats:
        """How often the first few rounds come to each node."""
        starts = self.starts(min(self.rounds, _COUNTED_ROUNDS), run.rng)
        jobs = ((batch, self.length, new_dice(run.rng)) for batch in starts)
        counts = np.zeros(self.nodes + 1)  # the last takes the -1 after a dead end
        for walks in in_threads(lambda job: self.walker(*job), jobs, run.threads):
            np.add.at(counts, walks.ravel(), 1.0)
        return counts[:-1]


def with_negatives(
    corpus: Corpus, dim: int, window: int, negatives: int, rate: float, run: Run
) -> tuple[Floats, Floats, Floats]:
    """Train by negative sampling.

    Returns the node vectors, the context vectors, and a bias for each context. With that bias, the
    dot product of the two vectors ranks contexts by their likelihood.
    """
    noise = negative_sampling.Noise.of(corpus.visits(run), negatives)
    nodes, contexts = _train(negative_sampling.learn_walks, noise, corpus, dim, window, rate, run)
    return nodes, contexts, noise.log_chances


def with_tree(corpus: Corpus, dim: int, window: int, rate: float, run: Run) -> Floats:
    """Train by hierarchical softmax, and return the node vectors."""
    paths = hierarchical_softmax.Paths.of(corpus.visits(run))
    return _train(hierarchical_softmax.learn_walks, paths, corpus, dim, window, rate, run)[0]


def _train(
    learn_walks: Callable[..., None],
    objective: Any,
    corpus: Corpus,
    dim: int,
    window: int,
    rate: float,
    run: Run,
) -> tuple[Floats, Floats]:
    inputs = random_table(corpus.nodes, dim, run.rng)
    outputs = aligned_zeros(corpus.nodes, dim)

    def learn(starts: Rows, rate: float, dice: Dice) -> None:
        walks = corpus.walker(starts, corpus.length, dice)
        learn_walks(inputs, outputs, objective, walks, window, rate, dice)

    total = corpus.rounds * corpus.batches_per_round
    descend(learn, corpus.starts(corpus.rounds, run.rng), total, rate, "skip-gram", run)
    return trained(inputs, dim), trained(outputs, dim)
