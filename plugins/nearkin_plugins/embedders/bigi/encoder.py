"""BiGI's encoder: each node aggregates the nodes of its own side, which are two hops away.

The encoder turns the learned embeddings into the vectors that are scored. A message goes from users
to their items and back to users ("peers"), and likewise for items. In the formulas, u is a user's
vector, v an item's, N(·) a node's neighbours and δ a leaky ReLU.
"""

from torch import Tensor, nn

from nearkin_plugins.embedders.bigi.weights import activated, identity, weighted_sum
from nearkin_plugins.neural.messages import Messages, Product

SLOPE = 0.8  # of the leaky ReLU; a smaller one turns all the initial vectors one way

# Initial weights of the mean of a node's peers (two hops) and of its neighbours (one hop). The
# node's own vector starts with the weight 1.
_FIRST_OF_PEERS = 6.0
_FIRST_OF_NEIGHBOURS = 4.0


class Layer(nn.Module):
    """One side's layer, written for users; the items' mirrors it.

    `v̂ = δ(Ŵ · mean of u over N(v))`, `ū = δ(W̄ · mean of v̂ over N(u))`, `u ← W [ū | u]`.
    With `one_hop` it is `u ← W [ū | u | û]`, where `û` is what the items' layer relays through u.
    """

    def __init__(self, dim: int, one_hop: bool, diagonal: bool) -> None:
        super().__init__()
        self.across = identity(dim, diagonal)  # Ŵ
        self.back = identity(dim, diagonal)  # W̄
        self.from_peers = identity(dim, diagonal, _FIRST_OF_PEERS)  # W, in its parts
        self.from_self = identity(dim, diagonal)
        self.from_neighbours = identity(dim, diagonal, _FIRST_OF_NEIGHBOURS) if one_hop else None

    def relay(self, own: Tensor, to_other_side: Product) -> Tensor:
        """`v̂`, for each node of the other side."""
        return activated(to_other_side(own), self.across, SLOPE)

    def forward(
        self, own: Tensor, relayed: Tensor, neighbours: Tensor, to_own_side: Product
    ) -> Tensor:
        """The new `u`, from `u`, `v̂` and `û`."""
        peers = activated(to_own_side(relayed), self.back, SLOPE)
        terms = [(peers, self.from_peers), (own, self.from_self)]
        if self.from_neighbours is not None:
            terms.append((neighbours, self.from_neighbours))
        return weighted_sum(terms)


class Encoder(nn.Module):
    def __init__(self, dim: int, layers: int, one_hop: bool, diagonal: bool) -> None:
        super().__init__()
        self.user_layers = nn.ModuleList(Layer(dim, one_hop, diagonal) for _ in range(layers))
        self.item_layers = nn.ModuleList(Layer(dim, one_hop, diagonal) for _ in range(layers))

    def forward(
        self, users: Tensor, items: Tensor, means: Messages, dropout: Product = lambda x: x
    ) -> tuple[Tensor, Tensor]:
        """The encoded user and item vectors. `means` averages over each node's neighbours."""
        for user_layer, item_layer in zip(self.user_layers, self.item_layers, strict=True):
            assert isinstance(user_layer, Layer)
            assert isinstance(item_layer, Layer)
            users = dropout(users)
            items = dropout(items)
            at_items = user_layer.relay(users, means.to_items)
            at_users = item_layer.relay(items, means.to_users)
            users = user_layer(users, at_items, at_users, means.to_users)
            items = item_layer(items, at_users, at_items, means.to_items)
        return users, items
