"""SASRec's transformer: causal self-attention, in which an event sees itself and earlier ones.

In place of the paper's vectors for positions, each block learns a bias for each distance between
two events (Raffel et al., 2020). It starts by favouring the nearest, which saves many epochs.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from nearkin_plugins.neural.scores import unit_length

Dropout = Callable[[Tensor], Tensor]


class Block(nn.Module):
    """One transformer block: single-head attention, then a feed-forward layer."""

    def __init__(self, dim: int, events: int) -> None:
        super().__init__()
        self.by_distance = nn.Parameter(-torch.arange(float(events)).log1p())
        self.before_attention = nn.LayerNorm(dim)
        self.before_feed = nn.LayerNorm(dim)
        self.project = nn.Linear(dim, 3 * dim)
        self.feed = nn.Sequential(nn.Linear(dim, dim), nn.ReLU(), nn.Linear(dim, dim))

    def forward(self, x: Tensor, distances: Tensor, later: Tensor, dropout: Dropout) -> Tensor:
        """`later` is -inf where an event would see a later one."""
        queries, keys, values = self.project(self.before_attention(x)).chunk(3, dim=-1)
        bias = self.by_distance[distances] + later
        weights = torch.add(bias, queries @ keys.mT, alpha=x.shape[-1] ** -0.5).softmax(dim=-1)
        x = x + dropout(weights @ values)
        return x + dropout(self.feed(self.before_feed(x)))


class Attention(nn.Module):
    """Turns a history's item vectors, (users, events, dim), into a user vector of unit length."""

    distances: Tensor
    later: Tensor

    def __init__(self, dim: int, layers: int, events: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(dim, events) for _ in range(layers))
        self.last = nn.LayerNorm(dim)
        places = torch.arange(events)
        self.register_buffer("distances", (places[:, None] - places).abs())
        self.register_buffer("later", torch.full((events, events), -torch.inf).triu(1))
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                layer.weight.data.copy_(torch.tensor(rng.normal(0, 0.05, layer.weight.shape)))
                layer.bias.data.zero_()

    def forward(self, x: Tensor) -> Tensor:
        """The query after the last event."""
        return unit_length(self.each(x)[:, -1])

    def each(self, x: Tensor, dropout: Dropout = lambda x: x) -> Tensor:
        """The unnormalized output after each event. Padding at the end changes no earlier one."""
        length = x.shape[1]
        distances = self.distances[:length, :length]
        later = self.later[:length, :length]
        x = dropout(x * x.shape[-1] ** 0.5)
        for block in self.blocks:
            x = block(x, distances, later, dropout)
        outputs: Tensor = self.last(x)
        return outputs
