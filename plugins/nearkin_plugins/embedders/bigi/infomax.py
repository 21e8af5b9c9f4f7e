"""BiGI's infomax loss: a discriminator tells true edges from those of a corrupted graph.

An edge's "local" vector pools the nodes around its user and its item, by attention. The "global"
summary is the mean vector of the true graph's users and of its items. The discriminator scores how
well the two fit. `network.py` adds this loss to the ranking loss.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from nearkin import Rows
from nearkin_plugins.embedders.bigi.subgraphs import Enclosure, Surroundings
from nearkin_plugins.neural.sampling import Batch
from nearkin_plugins.neural.scores import pick, unit_length

_K_MEANS_ROUNDS = 5


class View(NamedTuple):
    """A graph, true or corrupted, with the vectors that the encoder gives its nodes."""

    enclosure: Enclosure
    users: Tensor
    items: Tensor


class Attention(nn.Module):
    """`σ(Σ α vᵢ + u)`, with `α = softmax((Wa vᵢ)ᵀ(W'a u))`; unless `learned`, α is uniform."""

    def __init__(self, dim: int, learned: bool) -> None:
        super().__init__()
        self.of_others = nn.Parameter(torch.eye(dim) * learned, requires_grad=learned)  # Wa
        self.of_own = nn.Parameter(torch.eye(dim) * learned, requires_grad=learned)  # W'a

    def forward(self, own: Tensor, others: Tensor, reach: Surroundings) -> Tensor:
        around = pick(others, reach.rows.ravel()).view(*reach.rows.shape, -1)  # (edges, most, dim)
        present = torch.as_tensor(reach.present, device=own.device)
        logits = (around * (own @ self.of_own @ self.of_others.T)[:, None]).sum(dim=2)
        # A corrupted graph's node may have no neighbour: a finite fill keeps its softmax finite.
        shares = logits.masked_fill(~present, -1e30).softmax(dim=1) * present
        return torch.sigmoid((shares[:, :, None] * around).sum(dim=1) + own)


class Summary:
    """One side's half of the global summary: `σ(mean)` over the cluster of a node."""

    cluster: Tensor  # of each node

    @torch.no_grad()
    def regroup(self, vectors: Tensor, clusters: int, rng: np.random.Generator) -> None:
        """Assign each node to a cluster, by spherical k-means."""
        self.cluster = vectors.new_zeros(len(vectors), dtype=torch.int64)
        if clusters == 1:
            return
        points = unit_length(vectors)
        centres = pick(points, rng.permutation(len(points))[:clusters])
        for _ in range(_K_MEANS_ROUNDS):
            self.cluster = (points @ centres.T).argmax(dim=1)
            centres = unit_length(torch.zeros_like(centres).index_add_(0, self.cluster, points))

    def __call__(self, vectors: Tensor, rows: Rows) -> Tensor:
        sizes = self.cluster.bincount().clamp(min=1)[:, None]
        sums = vectors.new_zeros(len(sizes), vectors.shape[1]).index_add(0, self.cluster, vectors)
        return torch.sigmoid(sums / sizes).index_select(0, pick(self.cluster, rows))


class Infomax(nn.Module):
    """The discriminator is `σ(localᵀ Wb global)`."""

    def __init__(self, dim: int, attention: bool) -> None:
        super().__init__()
        self.user_attention, self.item_attention = (Attention(dim, attention) for _ in range(2))
        self.user_summary = Summary()
        self.item_summary = Summary()
        self.bilinear = nn.Parameter(torch.zeros(2 * dim, 2 * dim))  # Wb

    def forward(
        self, true: View, corrupt: View, edges: int, rng: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        """The discriminator's loss and accuracy on `edges` sampled edges of each graph."""
        logits = torch.cat(
            [
                self.logits(view, true, view.enclosure.edges(edges, rng), rng)
                for view in (true, corrupt)
            ]
        )
        is_true = torch.arange(2 * edges, device=logits.device) < edges
        loss = functional.binary_cross_entropy_with_logits(logits, is_true.float())
        return loss, ((logits > 0) == is_true).float().mean()

    def regroup(
        self, users: Tensor, items: Tensor, clusters: int, rng: np.random.Generator
    ) -> None:
        self.user_summary.regroup(users, clusters, rng)
        self.item_summary.regroup(items, clusters, rng)

    def logits(self, view: View, true: View, edges: Batch, rng: np.random.Generator) -> Tensor:
        """How well each edge of a view fits the summary of the true graph."""
        (user, item) = edges
        enclosure = view.enclosure
        local = (
            self.user_attention(
                pick(view.users, user), view.items, enclosure.around_users(user, rng)
            ),
            self.item_attention(
                pick(view.items, item), view.users, enclosure.around_items(item, rng)
            ),
        )
        summary = self.user_summary(true.users, user), self.item_summary(true.items, item)
        return ((torch.hstack(local) @ self.bilinear) * torch.hstack(summary)).sum(dim=1)
