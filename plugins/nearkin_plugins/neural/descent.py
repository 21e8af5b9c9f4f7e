"""The optimizer of the neural methods: its steps, its averaged weights and its checkpoints.

`training.py` makes one `Descent` for a fit. It keeps three copies of the weights: the current ones,
their running mean, which is what gets validated, and the best mean so far.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nearkin_plugins.neural.method import FEW_STEPS
from nearkin_plugins.neural.trainable import Trainable
from nearkin_plugins.neural.updates import Adam, RowAdam, average_gradients


@dataclass
class Record:
    """How far training has come, and its best moment so far."""

    temperature: float
    epoch: int = 0
    steps: int = 0
    best_epoch: int = 0
    best_figures: dict[str, float] = field(default_factory=dict)


class Descent:
    """AdamW at a constant rate, with a running mean of the weights.

    The mean does what a falling rate would, without the number of epochs being known ahead. So
    training can stop at any epoch, and a refit of that many epochs takes the same course.
    """

    def __init__(self, network: Trainable, averaging: float, pace: float = 1.0) -> None:
        """`pace` scales every learning rate."""
        self.record = Record(network.temperature)
        self._averaging = averaging
        self._network = network
        self._optimizers: list[Adam | RowAdam] = []
        for place, group in enumerate(network.parameter_groups()):
            rate = pace * group["lr"]
            decay = group.get("weight_decay", 0.0)
            for weights in group["params"]:
                if network.sampled and place == 0:  # a step must not touch every row of the tables
                    self._optimizers.append(RowAdam(weights, rate, decay))
                else:
                    self._optimizers.append(Adam(weights, rate, decay, network.betas))
        self._steps_per_average = max(network.steps // FEW_STEPS, 1) if network.sampled else 1
        self._weights = [weights.detach() for weights in network.parameters()]
        self._mean = [weights.clone() for weights in self._weights]
        self._best = [weights.clone() for weights in self._weights]

    def step(self, loss: Tensor) -> None:
        loss.backward()  # type: ignore[no-untyped-call]
        if self._network.ranks.size > 1:
            average_gradients(list(self._network.parameters()), self._network.ranks)
        for optimizer in self._optimizers:
            optimizer.step()
        self.record.steps += 1
        means, rest = divmod(self.record.steps, self._steps_per_average)
        if rest:
            return
        share = max(1 - self._averaging, 2 / (means + 1))  # soon forgets the start
        for mean, weights in zip(self._mean, self._weights, strict=True):
            mean.lerp_(weights, share)

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Give the network the mean weights for a while."""
        latest = [weights.clone() for weights in self._weights]
        _copy(self._mean, self._weights)
        with torch.no_grad():
            yield
        _copy(latest, self._weights)

    def keep_as_best(self, figures: dict[str, float]) -> None:
        self.record.best_epoch = self.record.epoch
        self.record.best_figures = figures
        _copy(self._mean, self._best)

    def return_to_best(self) -> None:
        _copy(self._best, self._weights)

    def arrays(self) -> dict[str, NDArray[Any]]:
        """All the state of the training, as a checkpoint for `restore`."""
        tensors = {f"kept.{number}": tensor for number, tensor in enumerate(self._checkpointed)}
        arrays = {name: tensor.numpy(force=True) for name, tensor in tensors.items()}
        return arrays | {"record": np.array(json.dumps(asdict(self.record)))}

    def restore(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self.record = Record(**json.loads(arrays["record"].item()))
        _copy(
            [torch.tensor(arrays[f"kept.{n}"]) for n in range(len(self._checkpointed))],
            self._checkpointed,
        )

    @property
    def _checkpointed(self) -> list[Tensor]:
        moments = [part for optimizer in self._optimizers for part in optimizer.state]
        return [*self._weights, *self._mean, *self._best, *moments]


def _copy(sources: list[Tensor], targets: list[Tensor]) -> None:
    for source, target in zip(sources, targets, strict=True):
        target.copy_(source)
