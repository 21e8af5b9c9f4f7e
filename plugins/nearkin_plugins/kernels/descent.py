"""Stochastic gradient descent in threads that share the vectors without locks (Hogwild).

Skip-gram and LINE train through `descend`. Each batch gets its own random state, a `Dice`.
"""

from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np

from nearkin import Floats, InputError, Run
from nearkin_plugins.kernels.sampling import Dice, new_dice
from nearkin_plugins.kernels.simd import aligned_zeros
from nearkin_plugins.kernels.threads import in_threads

Batch = TypeVar("Batch")


def random_table(rows: int, dim: int, rng: np.random.Generator) -> Floats:
    """A table of small random vectors to start training from.

    Rows are padded for SIMD. The padding beyond `dim` is zero, and stays zero in training.
    """
    vectors = aligned_zeros(rows, dim)
    vectors[:, :dim] = (2 * rng.random((rows, dim), np.float32) - 1) / dim
    return vectors


def descend(
    learn: Callable[[Batch, float, Dice], None],
    batches: Iterable[Batch],
    total: int,
    rate: float,
    stage: str,
    run: Run,
) -> None:
    """Call `learn` on each of `total` batches, in threads, as the rate decays linearly to zero."""
    jobs = (
        (batch, rate * (1 - number / total), new_dice(run.rng))
        for number, batch in enumerate(batches)
    )
    for done, _ in enumerate(in_threads(lambda job: learn(*job), jobs, run.threads), 1):
        run.progress(stage, done, total)


def trained(vectors: Floats, dim: int) -> Floats:
    """Return a trained table without its padding. Raises `InputError` if training diverged."""
    if not np.abs(vectors).max() < 1e6:
        raise InputError("Training diverged. Lower the option rate, or the option negatives.")
    return vectors[:, :dim]
