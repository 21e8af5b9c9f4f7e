"""The options of BiGI, a graph neural network, and the defaults that follow the graph's size.

They are apart from the network, so that listing the methods loads no torch.
"""

import math
from abc import ABC
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from nearkin import Graph, option
from nearkin_plugins.neural.method import (
    FEW_NEGATIVES,
    SAMPLED_RATE,
    USUAL_DIM,
    NeuralMethod,
    suitable_dim,
)

_RATE = 0.08  # the embeddings' learning rate, when each step encodes the whole graph
_MARGIN_RATE = 0.005  # the margin loss ranks worse than popularity at the softmax's rate

# Gradient steps in an epoch. A softmax fit that starts from an SVD needs only some dozens of large
# steps. With long vectors, encoding is most of a step's cost, so an epoch has fewer steps.
_STEPS = 3
_STEPS_IF_WIDE = 2
_LARGEST_BATCH = 1 << 19  # user-item pairs in one of those steps, roughly

# Adam moves all of the discriminator's dim² weights at once, so at a fixed rate its logits swing
# ever more widely as vectors grow, and their gradients drown the ranking's.
_INFOMAX_STEP = 4.0  # the discriminator's learning rate is this over dim²
_INFOMAX_RATES = 1e-6, 0.02  # the lowest and the highest such rate


@dataclass(frozen=True)
class BigiOptions(NeuralMethod, ABC):
    dim: int | None = option(
        None, "Length of each vector. Unset: 64 to 256, by size.", minimum=1, search=(16, 256)
    )
    batch: int | None = option(
        None, "Pairs in a step. Unset: a third or a half, or 8,192 if sampling.", minimum=1
    )
    rate: float | None = option(
        None,
        "Learning rate of the embeddings. Unset: 0.08, 0.02 if sampling, or 0.005 with a margin.",
        minimum=1e-6,
    )
    averaging: float = option(
        0.8, "Memory of the running mean of the weights; 0 for none.", minimum=0, maximum=0.9999
    )
    negatives: int | None = option(
        None, "Negative items that a user meets in a softmax step. Unset: 1,024.", minimum=2
    )
    layers: int = option(1, "Layers of the encoder, of two hops each; 0 for none.", minimum=0)
    one_hop: bool = option(True, "A node also hears its neighbours. The paper has two hops alone.")
    diagonal: bool | None = option(
        None, "Keep the encoder's matrices diagonal, to save time. Unset: from an SVD over 64 wide."
    )
    dropout: float = option(0.0, "Share of each layer's input to drop.", minimum=0, maximum=0.95)
    dot: bool = option(True, "Add the dot product to a narrow MLP. The paper has a wide one alone.")
    network_rate: float = option(1e-3, "Learning rate of the encoder and the MLP.", minimum=1e-6)
    loss: str = option(
        "softmax", "The ranking loss: sampled, or the paper's.", choices=("softmax", "margin")
    )
    margin: float = option(0.3, "γ, the lead that the margin loss asks for.", minimum=0)
    infomax: float = option(
        0.05, "λ, the infomax's share of the loss.", minimum=0, maximum=1, search=(0, 0.5)
    )
    infomax_every: int = option(4, "The infomax joins one step in so many.", minimum=1)
    infomax_rate: float | None = option(
        None, "Learning rate of the discriminator. Unset: by dim.", minimum=1e-6
    )
    hops: int = option(1, "Radius of the subgraph that encloses an edge.", minimum=1)
    neighbours: int = option(16, "Nodes around each end of an edge; more are sampled.", minimum=1)
    attention: bool = option(True, "Weigh those nodes by attention, not equally.")
    flip: float | None = option(
        None,
        "β, each user-item pair's chance of being flipped. Unset: half as many flips as edges.",
        minimum=0,
        maximum=1,
    )
    shuffle: bool = option(False, "Also shuffle the embeddings of the corrupted graph.")
    clusters: int = option(1, "Clusters on each side that have a summary of their own.", minimum=1)

    def by_size(self, graph: Graph, fanout: int) -> dict[str, Any]:
        dim = self.dim or (USUAL_DIM if fanout else suitable_dim(graph))
        return {
            "dim": dim,
            "diagonal": dim > USUAL_DIM and self.start == "spectral",
            "rate": self._usual_rate(fanout),
            "infomax_rate": float(np.clip(_INFOMAX_STEP / dim**2, *_INFOMAX_RATES)),
            "negatives": FEW_NEGATIVES,
        }

    def _usual_rate(self, fanout: int) -> float:
        if self.loss == "margin":
            return _MARGIN_RATE
        return SAMPLED_RATE if fanout else _RATE

    @property
    def settles_fast(self) -> bool:
        """Whether a few dozen large steps make a whole fit."""
        return self.start == "spectral" and self.loss == "softmax" and self.batch is None

    def steps_unsampled(self, graph: Graph) -> int:
        if not self.settles_fast:
            return super().steps_unsampled(graph)
        fewest = _STEPS_IF_WIDE if self.sized(graph)["dim"] > USUAL_DIM else _STEPS
        return max(fewest, int(graph.matrix.nnz) // _LARGEST_BATCH)

    def flip_chance(self, links: sparse.csr_array) -> float:
        """The probability that the corrupted graph adds or removes any one user-item pair."""
        density = int(links.nnz) / math.prod(map(int, links.shape))
        return density / 2 if self.flip is None else self.flip
