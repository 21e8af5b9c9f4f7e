"""Ranking losses, each with the batches that it needs."""

from collections.abc import Iterator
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
from nearkin_plugins.neural.sampling import Batch
from nearkin_plugins.neural.scores import Scores, pick


class Objective(Protocol):
    def batches(
        self, links: sparse.csr_array, steps: int, rng: np.random.Generator
    ) -> Iterator[Batch]: ...

    def __call__(self, scores: Scores, batch: Batch, rng: np.random.Generator) -> Tensor: ...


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
        return cls(sampling.negative_chances(graph.popularity, method.negatives), levelling)

    def __call__(self, scores: Scores, batch: Batch, rng: np.random.Generator) -> Tensor:
        users, place = np.unique(batch.user, return_inverse=True)
        negatives = sampling.draw(self.chances, rng)
        # Dividing by its chance makes each negative stand for the items that were not drawn.
        log_chances = scores.bias.new_tensor(np.log(self.chances[negatives]))
        normalisers = scores.grid(users, negatives).sub_(log_chances).logsumexp(dim=1)
        loss = functional.softplus(pick(normalisers, place) - scores.pairs(*batch)).mean()
        return loss + self.levelling * normalisers.var(correction=0)


class Bpr:
    """Each pair against the same user with a random item (Rendle et al., 2009)."""

    batches = staticmethod(sampling.batches_of_pairs)

    def __call__(self, scores: Scores, batch: Batch, rng: np.random.Generator) -> Tensor:
        negatives = rng.integers(len(scores.keys), size=len(batch.item))
        lead = scores.pairs(*batch) - scores.pairs(batch.user, negatives)
        return functional.softplus(-lead).mean()


@dataclass(frozen=True)
class Margin:
    """Each pair must lead by `margin` one whose user, or else whose item, is a random one."""

    margin: float
    batches = staticmethod(sampling.batches_of_pairs)

    def __call__(self, scores: Scores, batch: Batch, rng: np.random.Generator) -> Tensor:
        size = len(batch.item)
        new_user = rng.random(size) < 0.5
        user = np.where(new_user, rng.integers(len(scores.queries), size=size), batch.user)
        item = np.where(new_user, batch.item, rng.integers(len(scores.keys), size=size))
        return torch.relu(self.margin + scores.pairs(user, item) - scores.pairs(*batch)).mean()
