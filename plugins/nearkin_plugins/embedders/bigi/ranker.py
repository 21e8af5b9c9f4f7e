"""BiGI's scoring function `φ[u | v]`: a two-layer MLP, and the dot product beside it.

It scores a user's encoded vector u against an item's v. Though it is called `Ranker`, it is not the
second-stage ranker of nearkin's pipeline. `as_mlp` exports its weights for serving.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from nearkin import Mlp, Rows
from nearkin_plugins.embedders.bigi.pairwise import relu_grid, relu_pairs
from nearkin_plugins.neural.scores import Scores, blocks, pick
from nearkin_plugins.neural.trainable import as_array

_NARROW = 7  # dimensions that the MLP starts from beside a dot product; they make 16 hidden units


class Ranker(nn.Module):
    """The MLP starts as `Σ(|u + v| − |u − v|) / 2`, which ranks much as a dot product does.

    From random weights an MLP over `[u | v]` is nearly additive, so it gives every user one list.
    Beside the dot product, the MLP is a residual: its hidden units are those of the first few
    dimensions, and its output starts at zero.
    """

    def __init__(self, dim: int, dot: bool) -> None:
        super().__init__()
        self._dot = dot
        width = min(dim, _NARROW) if dot else dim
        # The sum equals Σ relu(v + u) − Σ relu(v − u) − Σu, and two more units make the last term.
        eye = torch.eye(dim, width)
        ones = eye.sum(dim=1, keepdim=True)
        zeros = torch.zeros(dim, 2)
        self.user_weights = nn.Parameter(torch.hstack([eye, -eye, ones, -ones]))
        self.item_weights = nn.Parameter(torch.hstack([eye, eye, zeros]))
        self.hidden_bias = nn.Parameter(torch.zeros(2 * width + 2))
        signs = torch.tensor([1.0] * width + [-1.0] * width + [-1.0, 1.0])
        self.output = nn.Parameter(torch.zeros_like(signs) if dot else signs)
        # A random unit vector scores √(2 dim / π) against itself.
        self._scale = math.sqrt(math.pi / (2 * dim))

    def forward(
        self, users: Tensor, items: Tensor, bias: Tensor, temperature: float
    ) -> "MlpScores":
        return MlpScores(
            users / temperature if self._dot else users[:, :0],
            items if self._dot else items[:, :0],
            bias,
            torch.addmm(self.hidden_bias, users, self.user_weights),
            items @ self.item_weights,
            self.output * (self._scale / temperature),
        )

    def as_mlp(self, temperature: float) -> Mlp:
        return Mlp(
            as_array(self.user_weights),
            as_array(self.item_weights),
            as_array(self.hidden_bias),
            as_array(self.output * (self._scale / temperature)),
            dot=self._dot / temperature,
        )


@dataclass(frozen=True, eq=False)
class MlpScores(Scores):
    """Dot-product scores plus an MLP, whose hidden layer sums a user's term and an item's."""

    of_users: Tensor
    of_items: Tensor
    output: Tensor

    def pairs(self, user: Rows, item: Rows) -> Tensor:
        mlp = relu_pairs(self.of_users, self.of_items, self.output, user, item)
        return mlp + super().pairs(user, item)

    def grids(
        self,
        users: Rows,
        items: Rows,
        offsets: Tensor | float = 0.0,
        sizes: Sequence[int] | None = None,
    ) -> Iterator[Tensor]:
        products = super().grids(users, items, offsets, sizes)
        halves = blocks(pick(self.of_users, users), pick(self.of_items, items), sizes)
        for grid, (of_users, of_items) in zip(products, halves, strict=True):
            yield grid.add_(relu_grid(of_users, of_items, self.output))
