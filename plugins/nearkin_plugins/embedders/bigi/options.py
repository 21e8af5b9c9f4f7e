"""BiGI's options. Importing this loads no torch."""

import math
from abc import ABC
from dataclasses import dataclass

from scipy import sparse

from nearkin import option
from nearkin_plugins.neural.method import NeuralMethod


@dataclass(frozen=True)
class BigiOptions(NeuralMethod, ABC):
    layers: int = option(1, "Layers of the encoder, of two hops each; 0 for none.", minimum=0)
    dropout: float = option(0.0, "Share of each layer's input to drop.", minimum=0, maximum=0.95)
    dot: bool = option(True, "Add the dot product to a narrow MLP. The paper has a wide one alone.")
    network_rate: float = option(1e-3, "Learning rate of the encoder and the MLP.", minimum=1e-6)
    loss: str = option(
        "softmax", "The ranking loss: sampled, or the paper's.", choices=("softmax", "margin")
    )
    margin: float = option(0.3, "γ, the lead that the margin loss asks for.", minimum=0)
    infomax: float = option(
        0.1, "λ, the infomax's share of the loss.", minimum=0, maximum=1, search=(0, 0.5)
    )
    infomax_rate: float = option(1e-2, "Learning rate of the discriminator.", minimum=1e-6)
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

    def flip_chance(self, links: sparse.csr_array) -> float:
        density = int(links.nnz) / math.prod(map(int, links.shape))
        return density / 2 if self.flip is None else self.flip
