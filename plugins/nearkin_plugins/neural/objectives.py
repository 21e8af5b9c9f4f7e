"""The ranking losses of the graph neural networks: sampled softmax, BPR and a margin loss.

Each also makes the batches that it needs, and draws their negatives, which are called `Rivals`.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Protocol

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from nearkin import Floats
from nearkin_plugins.neural import sampling
from nearkin_plugins.neural.sampling import Batch, Rivals
from nearkin_plugins.neural.scores import Scores, log_sums, pick


class Objective(Protocol):
    """A ranking loss: it splits an epoch into batches, draws their negatives, and scores them."""

    def batches(
        self, links: sparse.csr_array, steps: int, rng: np.random.Generator
    ) -> Iterator[Batch]: ...

    def with_rivals(
        self, batches: Iterable[Batch], shape: tuple[int, int], rng: np.random.Generator
    ) -> Iterator[tuple[Batch, Rivals]]: ...

    def __call__(self, scores: Scores, batch: Batch, rivals: Rivals) -> Tensor: ...


@dataclass(frozen=True, eq=False)
class Softmax:
    """Sampled softmax: each pair's cross-entropy against negatives that many users share.

    A softmax is unchanged if all of a user's scores shift together. `levelling` weighs a penalty on
    the variance of the users' log normalisers, which makes different users' scores comparable.

    With `sharers`, each set of negatives serves at most so many users. A step then reaches most
    items, though each user meets few.
    """

    chances: Floats  # (items,) the probability of being in a set of negatives
    levelling: float = 0.0
    sharers: int | None = None
    batches = staticmethod(sampling.batches_of_users)

    def with_rivals(
        self, batches: Iterable[Batch], shape: tuple[int, int], rng: np.random.Generator
    ) -> Iterator[tuple[Batch, Rivals]]:
        draws = sampling.draws(self.chances, rng)
        sets_differ = self.chances.min() < 1
        for batch in batches:
            users = np.unique(batch.user)
            count = math.ceil(len(users) / self.sharers) if self.sharers and sets_differ else 1
            sets = list(islice(draws, count))
            items = np.concatenate(sets)
            yield batch, Rivals(users, items, self.chances[items], list(map(len, sets)))

    def __call__(self, scores: Scores, batch: Batch, rivals: Rivals) -> Tensor:
        # Dividing by its chance makes each negative stand for the items that were not drawn.
        log_chances = scores.bias.new_tensor(rivals.chances).log()
        normalisers = log_sums(scores.grids(rivals.user, rivals.item, -log_chances, rivals.sizes))
        own = pick(normalisers, rivals.user.searchsorted(batch.user))
        loss = functional.softplus(own - scores.pairs(*batch)).mean()
        return loss + self.levelling * normalisers.var(correction=0)


class Bpr:
    """Bayesian personalised ranking (Rendle et al., 2009), with one random negative item a pair."""

    batches = staticmethod(sampling.batches_of_pairs)

    def with_rivals(
        self, batches: Iterable[Batch], shape: tuple[int, int], rng: np.random.Generator
    ) -> Iterator[tuple[Batch, Rivals]]:
        for batch in batches:
            yield batch, Rivals(batch.user, rng.integers(shape[1], size=len(batch.item)))

    def __call__(self, scores: Scores, batch: Batch, rivals: Rivals) -> Tensor:
        lead = scores.pairs(*batch) - scores.pairs(rivals.user, rivals.item)
        return functional.softplus(-lead).mean()


@dataclass(frozen=True)
class Margin:
    """Hinge loss: each pair must outscore a corrupted copy by `margin`.

    The copy has either its user or its item replaced by a random one.
    """

    margin: float
    batches = staticmethod(sampling.batches_of_pairs)

    def with_rivals(
        self, batches: Iterable[Batch], shape: tuple[int, int], rng: np.random.Generator
    ) -> Iterator[tuple[Batch, Rivals]]:
        for batch in batches:
            size = len(batch.item)
            new_user = rng.random(size) < 0.5
            user = np.where(new_user, rng.integers(shape[0], size=size), batch.user)
            item = np.where(new_user, batch.item, rng.integers(shape[1], size=size))
            yield batch, Rivals(user, item)

    def __call__(self, scores: Scores, batch: Batch, rivals: Rivals) -> Tensor:
        lead = scores.pairs(*batch) - scores.pairs(rivals.user, rivals.item)
        return torch.relu(self.margin - lead).mean()
