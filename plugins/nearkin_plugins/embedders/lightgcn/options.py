"""The options of LightGCN, and the defaults that follow the graph's size.

They are apart from the network, so that listing the methods loads no torch. `fanout` is the number
of neighbours that a step samples for each node, or 0 if each step encodes the whole graph.
"""

from abc import ABC
from dataclasses import dataclass
from typing import Any

from nearkin import Graph, option
from nearkin_plugins.neural.method import FEW_NEGATIVES, SAMPLED_RATE, USUAL_DIM, NeuralMethod

_RATE = 0.06  # the embeddings' learning rate, when each step encodes the whole graph

# With few negatives, an item is seldom pushed back in the few steps that encode the whole graph.
_MANY_NEGATIVES = 8192


@dataclass(frozen=True)
class LightGcnOptions(NeuralMethod, ABC):
    dim: int | None = option(
        None,
        "Length of each vector. Unset: 64, or up to 256 within a budget of auto.",
        minimum=1,
        search=(16, 256),
    )
    layers: int = option(3, "Rounds of message passing.", minimum=0, search=(1, 4))
    loss: str = option(
        "softmax", "A sampled softmax over cosines, or the paper's.", choices=("softmax", "bpr")
    )

    def by_size(self, graph: Graph, fanout: int) -> dict[str, Any]:
        return {
            "dim": USUAL_DIM,
            "rate": SAMPLED_RATE if fanout else _RATE,
            "negatives": FEW_NEGATIVES if fanout else _MANY_NEGATIVES,
        }
