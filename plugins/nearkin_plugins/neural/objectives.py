"""Ranking losses, each with the batches and the negatives that it needs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from nearkin import Floats, Graph
from nearkin_plugins.neural import sampling
from nearkin_plugins.neural.method import NeuralMethod
from nearkin_plugins.neural.sampling import Batch, Rivals
from nearkin_plugins.neural.scores import Scores, log_sums, pick


class Objective(Protocol):
    def batches(
        self, links: sparse.csr_array, steps: int, rng: np.random.Generator
    ) -> Iterator[Batch]: ...

    def with_rivals(
        self, batches: Iterable[Batch], shape: tuple[int, int], rng: np.random.Generator
    ) -> Iterator[tuple[Batch, Rivals]]: ...

    def __call__(self, scores: Scores, batch: Batch, rivals: Rivals) -> Tensor: ...


@dataclass(frozen=True, eq=False)
class Softmax:
    """Each pair's cross-entropy against a sample of items that the whole batch shares.

    A softmax leaves each user's level of scores free. `levelling` weighs a penalty on the spread
    of the users' log normalisers, which makes the scores of different users comparable.
    """

    chances: Floats  # each item's, of being in the sample
    levelling: float = 0.0
    batches = staticmethod(sampling.batches_of_users)

    @classmethod
    def of(cls, graph: Graph, method: NeuralMethod, levelling: float = 0.0) -> Self:
        count = method.sized(graph)["negatives"]
        return cls(sampling.negative_chances(graph.popularity, count), levelling)

    def with_rivals(
        self, batches: Iterable[Batch], shape: tuple[int, int], rng: np.random.Generator
    ) -> Iterator[tuple[Batch, Rivals]]:
        for batch, items in zip(batches, sampling.draws(self.chances, rng), strict=False):
            yield batch, Rivals(np.unique(batch.user), items, self.chances[items])

    def __call__(self, scores: Scores, batch: Batch, rivals: Rivals) -> Tensor:
        # Dividing by its chance makes each negative stand for the items that were not drawn.
        log_chances = scores.bias.new_tensor(rivals.chances).log()
        normalisers = log_sums(scores.grids(rivals.user, rivals.item, -log_chances))
        own = pick(normalisers, rivals.user.searchsorted(batch.user))
        loss = functional.softplus(own - scores.pairs(*batch)).mean()
        return loss + self.levelling * normalisers.var(correction=0)


class Bpr:
    """Each pair against the same user with a random item (Rendle et al., 2009)."""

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
    """Each pair must lead by `margin` one whose user, or else whose item, is a random one."""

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
