"""The options of SASRec, a transformer for next-item prediction, and their defaults by the data.

They are apart from the network, so that listing the methods loads no torch.
"""

from abc import ABC
from dataclasses import dataclass
from typing import Any

from nearkin import Embedder, Graph, option

# With many users for each item, a larger network with less dropout learns more, and does not
# overfit.
_MANY_USERS_AN_ITEM = 100
_FOR_A_SPARSE_LOG = {"layers": 1, "dropout": 0.3, "tied": True, "rate": 0.02}
_FOR_A_DENSE_LOG = {"layers": 2, "dropout": 0.1, "tied": False, "rate": 0.01}


@dataclass(frozen=True)
class SasrecOptions(Embedder, ABC):
    dim: int = option(64, "Length of each vector.", minimum=1, search=(32, 256))
    layers: int | None = option(
        None, "Blocks of self-attention. Unset: 1, or 2 on a dense log.", minimum=1, search=(1, 3)
    )
    events: int = option(50, "The latest events that a query reads.", minimum=1, maximum=1000)
    dropout: float | None = option(
        None,
        "Share of the values dropped in training. Unset: 0.3, or 0.1 on a dense log.",
        minimum=0,
        maximum=0.9,
        search=(0, 0.6),
    )
    tied: bool | None = option(
        None, "Whether an item has one vector as input and as output. Unset: not on a dense log."
    )
    epochs: int | None = option(
        None, "Passes over the events. Unset: the best on validation data.", minimum=1
    )
    most_epochs: int | None = option(
        None, "The most passes that are tried, where `epochs` is unset.", minimum=1
    )
    batch: int = option(2048, "Events in a step, or an eighth of all if that is less.", minimum=1)
    negatives: int = option(512, "Negative items that a step shares.", minimum=2)
    temperature: float = option(
        0.1, "Divides the cosines in the softmax.", minimum=0.01, search=(0.05, 0.3)
    )
    rate: float | None = option(
        None,
        "Learning rate of the items' vectors. Unset: 0.02, or 0.01 on a dense log.",
        minimum=1e-6,
    )
    network_rate: float = option(0.003, "Learning rate of the blocks.", minimum=1e-6)
    decay: float = option(0.1, "Weight decay of the items' vectors.", minimum=0, search=(0.01, 1))
    averaging: float = option(
        0.9, "Memory of the running mean of the weights; 0 for none.", minimum=0, maximum=0.9999
    )

    def sized(self, graph: Graph) -> dict[str, Any]:
        """The values of `layers`, `dropout`, `tied` and `rate`: as set, or else by the data."""
        is_dense = graph.matrix.nnz >= _MANY_USERS_AN_ITEM * len(graph.items)
        usual = _FOR_A_DENSE_LOG if is_dense else _FOR_A_SPARSE_LOG
        given = self.settings()
        return {name: usual[name] if given[name] is None else given[name] for name in usual}
