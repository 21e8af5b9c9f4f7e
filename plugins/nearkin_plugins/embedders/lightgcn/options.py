"""LightGCN's options. Importing this loads no torch."""

from abc import ABC
from dataclasses import dataclass

from nearkin import option
from nearkin_plugins.neural.method import NeuralMethod


@dataclass(frozen=True)
class LightGcnOptions(NeuralMethod, ABC):
    layers: int = option(3, "Rounds of message passing.", minimum=0, search=(1, 4))
    loss: str = option(
        "softmax", "A sampled softmax over cosines, or the paper's.", choices=("softmax", "bpr")
    )
