"""The optimizer of the neural methods: its steps, its averaged weights and its checkpoints."""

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
from nearkin_plugins.neural.updates import BETAS, RowAdam, average_gradients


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
        groups = [group | {"lr": pace * group["lr"]} for group in network.parameter_groups()]
        self._tables = []
        self._steps_per_average = 1
        if network.sampled:  # a step must not touch every row of the embedding tables
            tables = groups.pop(0)
            self._steps_per_average = max(network.steps // FEW_STEPS, 1)
            self._tables = [
                RowAdam(t, tables["lr"], tables["weight_decay"]) for t in tables["params"]
            ]
        self._adam = torch.optim.AdamW(groups, betas=BETAS, weight_decay=0, fused=True)
        self._weights = [weights.detach() for weights in network.parameters()]
        self._mean = [weights.clone() for weights in self._weights]
        self._best = [weights.clone() for weights in self._weights]

    def step(self, loss: Tensor) -> None:
        self._adam.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        if self._network.ranks.size > 1:
            average_gradients(list(self._network.parameters()), self._network.ranks)
        self._adam.step()
        for table in self._tables:
            table.step()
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
        for number, moments in self._adam.state_dict()["state"].items():
            tensors |= {f"adam.{number}.{name}": tensor for name, tensor in moments.items()}
        arrays = {name: tensor.numpy(force=True) for name, tensor in tensors.items()}
        return arrays | {"record": np.array(json.dumps(asdict(self.record)))}

    def restore(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self.record = Record(**json.loads(arrays["record"].item()))
        _copy(
            [torch.tensor(arrays[f"kept.{n}"]) for n in range(len(self._checkpointed))],
            self._checkpointed,
        )
        state = self._adam.state_dict()
        for key, array in arrays.items():
            if key.startswith("adam."):
                _, number, name = key.split(".")
                state["state"].setdefault(int(number), {})[name] = torch.tensor(array)
        self._adam.load_state_dict(state)

    @property
    def _checkpointed(self) -> list[Tensor]:
        moments = [part for table in self._tables for part in table.state]
        return [*self._weights, *self._mean, *self._best, *moments]


def _copy(sources: list[Tensor], targets: list[Tensor]) -> None:
    for source, target in zip(sources, targets, strict=True):
        target.copy_(source)
