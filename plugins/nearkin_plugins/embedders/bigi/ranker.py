"""The ranker `φ[u | v]`: a two-layer MLP."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from nearkin import Mlp, Rows
from nearkin_plugins.embedders.bigi.pairwise import relu_grid, relu_pairs
from nearkin_plugins.neural.scores import Scores
from nearkin_plugins.neural.trainable import as_array


class Ranker(nn.Module):
    """It starts as `Σ(|u + v| − |u − v|) / 2`, which ranks much as a dot product does.

    From random weights an MLP over `[u | v]` is nearly additive, so it gives every user one list.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        # The sum equals Σ relu(v + u) − Σ relu(v − u) − Σu, and two more units make the last term.
        eye, ones, zeros = torch.eye(dim), torch.ones(dim, 1), torch.zeros(dim, 2)
        self.user_weights = nn.Parameter(torch.hstack([eye, -eye, ones, -ones]))
        self.item_weights = nn.Parameter(torch.hstack([eye, eye, zeros]))
        self.hidden_bias = nn.Parameter(torch.zeros(2 * dim + 2))
        self.output = nn.Parameter(torch.tensor([1.0] * dim + [-1.0] * dim + [-1.0, 1.0]))
        # A random unit vector scores √(2 dim / π) against itself.
        self._scale = math.sqrt(math.pi / (2 * dim))

    def forward(
        self, users: Tensor, items: Tensor, bias: Tensor, temperature: float
    ) -> "MlpScores":
        queries = torch.addmm(self.hidden_bias, users, self.user_weights)
        output = self.output * (self._scale / temperature)
        return MlpScores(queries, items @ self.item_weights, bias, output)

    def as_mlp(self, temperature: float) -> Mlp:
        output = as_array(self.output * (self._scale / temperature))
        return Mlp(
            as_array(self.user_weights),
            as_array(self.item_weights),
            as_array(self.hidden_bias),
            output,
        )


@dataclass(frozen=True, eq=False)
class MlpScores(Scores):
    """Queries and keys are the two halves of the hidden layer."""

    output: Tensor

    def _match_pairs(self, user: Rows, item: Rows) -> Tensor:
        return relu_pairs(self.queries, self.keys, self.output, user, item)

    def _match_grid(self, queries: Tensor, keys: Tensor) -> Tensor:
        return relu_grid(queries, keys, self.output)
