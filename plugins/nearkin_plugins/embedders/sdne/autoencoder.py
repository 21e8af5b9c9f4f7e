"""SDNE's autoencoder and its loss. A node's row of the adjacency matrix is the input.

The middle layer, the "code", is the node's vector. The loss asks that the row be rebuilt (second
order), and that linked nodes have close codes (first order). No row is ever held dense.
"""

import warnings
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from nearkin import Rows


class Autoencoder(nn.Module):
    """tanh layers down to the code and back, then one dot product and a bias for each node."""

    def __init__(self, nodes: int, widths: tuple[int, ...], rng: np.random.Generator) -> None:
        super().__init__()
        decoder_widths = widths[-2::-1]  # the encoder's, mirrored around the code
        sizes = (nodes, *widths, *decoder_widths, nodes)
        self.weights = nn.ParameterList(
            _glorot(inputs, outputs, rng) for inputs, outputs in pairwise(sizes[:-1])
        )
        self.biases = nn.ParameterList(torch.zeros(size) for size in sizes[1:-1])
        self.keys = nn.Parameter(_glorot(nodes, sizes[-2], rng))
        self.key_bias = nn.Parameter(torch.zeros(nodes))
        self._depth = len(widths)

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The codes of sparse rows, and queries: `queries @ keys.T + key_bias` rebuilds them."""
        layers = [rows]
        for weights, bias in zip(self.weights, self.biases, strict=True):
            layers.append(torch.tanh(layers[-1] @ weights + bias))
        return layers[self._depth], layers[-1]


def _glorot(inputs: int, outputs: int, rng: np.random.Generator) -> Tensor:
    spread = (2 / (inputs + outputs)) ** 0.5
    return torch.from_numpy(spread * rng.standard_normal((inputs, outputs), np.float32))


@dataclass(frozen=True)
class Loss:
    """`‖(X̂ − X) ∘ B‖² + α Σ aᵢⱼ ‖yᵢ − yⱼ‖² + ν/2 Σ ‖W‖²`, where B is β on edges and 1 elsewhere."""

    alpha: float
    beta: float
    nu: float

    def __call__(self, network: Autoencoder, adjacency: sparse.csr_array, batch: Rows) -> Tensor:
        """An estimate of the whole loss from a random batch of nodes, exact if that is all."""
        share = len(batch) / adjacency.shape[0]
        rows = adjacency[batch]
        given = as_tensor(rows, network.keys.device)
        codes, queries = network(given)
        matrices = (*network.weights, network.keys)
        decay = torch.stack([matrix.square().sum() for matrix in matrices]).sum()
        second_order = self._second_order(network, queries, given) / share
        first_order = _first_order(codes, rows[:, batch].tocoo()) / (share * share)
        return torch.stack([second_order, self.alpha * first_order, self.nu / 2 * decay]).sum()

    def _second_order(self, network: Autoencoder, queries: Tensor, given: Tensor) -> Tensor:
        """The reconstruction loss: Gram matrices give it for all-zero rows, then edges fix it."""
        queries = nn.functional.pad(queries, (0, 1), value=1)
        keys = torch.column_stack([network.keys, network.key_bias])
        as_zeros = ((queries.T @ queries) * (keys.T @ keys)).sum()
        rebuilt = torch.sparse.sampled_addmm(given, queries, keys.T, beta=0).values()
        on_edges = (self.beta * (rebuilt - given.values())).square() - rebuilt.square()
        return as_zeros + on_edges.sum()  # type: ignore[no-any-return]


def _first_order(codes: Tensor, links: sparse.coo_array) -> Tensor:
    """The weighted squared distances between the codes of linked nodes."""
    source, target, weight = (
        torch.as_tensor(part, device=codes.device) for part in (*links.coords, links.data)
    )
    gaps = codes.index_select(0, source) - codes.index_select(0, target)
    return weight @ gaps.square().sum(dim=1)


def as_tensor(rows: sparse.csr_array, device: torch.device) -> Tensor:
    starts, columns, values = map(torch.from_numpy, (rows.indptr, rows.indices, rows.data))
    with warnings.catch_warnings(action="ignore"):  # that sparse tensors are in beta
        return torch.sparse_csr_tensor(starts, columns, values, rows.shape, device=device)
