"""SASRec's options. Importing this loads no torch."""

from abc import ABC
from dataclasses import dataclass

from nearkin import Embedder, option


@dataclass(frozen=True)
class SasrecOptions(Embedder, ABC):
    dim: int = option(64, "Length of each vector.", minimum=1, search=(32, 256))
    layers: int = option(1, "Blocks of self-attention.", minimum=1, search=(1, 3))
    events: int = option(50, "The latest events that a query reads.", minimum=1, maximum=1000)
    dropout: float = option(
        0.3, "Share of the values dropped in training.", minimum=0, maximum=0.9, search=(0, 0.6)
    )
    epochs: int | None = option(
        None, "Passes over the events. Unset: the best on validation data.", minimum=1
    )
    batch: int = option(2048, "Events in a step, or an eighth of all if that is less.", minimum=1)
    negatives: int = option(512, "Negative items that a step shares.", minimum=2)
    temperature: float = option(
        0.1, "Divides the cosines in the softmax.", minimum=0.01, search=(0.05, 0.3)
    )
    rate: float = option(0.02, "Learning rate of the items' vectors.", minimum=1e-6)
    network_rate: float = option(0.003, "Learning rate of the blocks.", minimum=1e-6)
    decay: float = option(0.1, "Weight decay of the items' vectors.", minimum=0, search=(0.01, 1))
    averaging: float = option(
        0.9, "Memory of the running mean of the weights; 0 for none.", minimum=0, maximum=0.9999
    )
