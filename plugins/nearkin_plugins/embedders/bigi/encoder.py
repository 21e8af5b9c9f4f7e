"""BiGI's encoder: each node aggregates the nodes of its own side, which are two hops away."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from nearkin_plugins.neural.messages import Messages, Product

SLOPE = 0.8  # of the leaky ReLU; a smaller one turns all the initial vectors one way
_FIRST_MIX = 2.0


class Layer(nn.Module):
    """One side's layer, written for users; the items' mirrors it.

    `v̂ = δ(Ŵ · mean of u over N(v))`, `ū = δ(W̄ · mean of v̂ over N(u))`, `u ← W [ū | u]`.
    It starts by adding a multiple of the two-hop mean to each vector.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.across = nn.Parameter(torch.eye(dim))  # Ŵ
        self.back = nn.Parameter(torch.eye(dim))  # W̄
        self.from_peers = nn.Parameter(torch.eye(dim) * _FIRST_MIX)  # W, in two halves
        self.from_self = nn.Parameter(torch.eye(dim))

    def forward(self, own: Tensor, to_other_side: Product, to_own_side: Product) -> Tensor:
        relayed = functional.leaky_relu_(to_other_side(own) @ self.across, SLOPE)
        peers = functional.leaky_relu_(to_own_side(relayed) @ self.back, SLOPE)
        return (own @ self.from_self).addmm_(peers, self.from_peers)


class Encoder(nn.Module):
    def __init__(self, dim: int, layers: int) -> None:
        super().__init__()
        self.user_layers = nn.ModuleList(Layer(dim) for _ in range(layers))
        self.item_layers = nn.ModuleList(Layer(dim) for _ in range(layers))

    def forward(
        self, users: Tensor, items: Tensor, means: Messages, dropout: Product = lambda x: x
    ) -> tuple[Tensor, Tensor]:
        for user_layer, item_layer in zip(self.user_layers, self.item_layers, strict=True):
            users = user_layer(dropout(users), means.to_items, means.to_users)
            items = item_layer(dropout(items), means.to_users, means.to_items)
        return users, items
