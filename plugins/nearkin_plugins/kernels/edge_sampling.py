"""LINE's training loop: samples edges by weight, and learns from them by negative sampling.

The method `line` calls it once for each order of proximity. The first order puts linked nodes
close, and the second those that share neighbours.
"""

import numpy as np
from scipy import sparse

from nearkin import Floats, Run
from nearkin_plugins.kernels.descent import descend, random_table, trained
from nearkin_plugins.kernels.negative_sampling import Noise, learn_edges
from nearkin_plugins.kernels.sampling import Choices, Dice, draw_each
from nearkin_plugins.kernels.simd import SOURCES, aligned_zeros

_BATCH_EDGES = 1 << 16  # sampled edges in one job of a thread, roughly
_FEWEST_BATCHES = 32  # so that the rate falls smoothly on a small graph too


def proximity(
    edges: sparse.csr_array,
    order: int,
    dim: int,
    samples: int,
    negatives: int,
    rate: float,
    run: Run,
) -> tuple[Floats, Floats, Floats]:
    """Learn first- or second-order proximity from about `samples` sampled edges.

    Returns node vectors, context vectors, and a bias for each context that makes `node · context +
    bias` rank by likelihood. In the first order, a node is its own context.
    """
    nodes = random_table(edges.shape[0], dim, run.rng)
    contexts = nodes if order == 1 else aligned_zeros(edges.shape[0], dim)
    noise = Noise.of(edges.sum(axis=0), negatives)
    sources = Choices.among(edges.sum(axis=1))
    targets = Choices.of_rows(edges)

    def learn(size: int, rate: float, dice: Dice) -> None:
        tails = draw_each(sources, np.zeros(size, np.int32), dice)
        learn_edges(nodes, contexts, noise, tails, draw_each(targets, tails, dice), rate, dice)

    total = max(_FEWEST_BATCHES, samples // _BATCH_EDGES)
    size = -(-samples // (total * SOURCES)) * SOURCES
    descend(learn, (size for _ in range(total)), total, rate, f"order {order}", run)
    return trained(nodes, dim), trained(contexts, dim), noise.log_chances
