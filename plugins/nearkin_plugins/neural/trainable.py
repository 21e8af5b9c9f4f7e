"""The interfaces that the training loop needs: a network (`Trainable`) and its options."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from nearkin import Embedding, Floats, InputError, Rows, Run
from nearkin_plugins.neural.updates import BETAS


class Schedule(Protocol):
    """The method's options that the loop reads. It tunes any that are None on validation data."""

    name: ClassVar[str]

    @property
    def epochs(self) -> int | None: ...
    @property
    def temperature(self) -> float | None: ...
    @property
    def averaging(self) -> float: ...


class Trainable(nn.Module, ABC):
    """A torch module that `Training` can fit."""

    temperature: float
    first_trial = 0.4  # the temperature at which the search for the best one begins
    betas = BETAS  # Adam's, for dense gradients

    def __init__(self, steps: int, run: Run) -> None:
        """`steps` is the approximate number of gradient steps in an epoch."""
        super().__init__()
        torch.set_num_threads(run.threads)
        self.device = device_named(run.device)
        self.steps = steps
        self.ranks = run.ranks

    @property
    def softmax(self) -> bool:
        """Whether the loss is a softmax.

        If so, vectors have unit length and a temperature, or they would overfit by growing.
        """
        return True

    @property
    def sampled(self) -> bool:
        """Whether a step touches only some rows of the tables, whose gradients are sparse."""
        return True

    @abstractmethod
    def parameter_groups(self) -> list[dict[str, Any]]:
        """AdamW's parameter groups. The first group holds the embedding tables."""

    @abstractmethod
    def epoch(self, rng: np.random.Generator) -> Iterator[dict[str, Tensor]]:
        """Yield the metrics of each step of one epoch. The loop minimises the one named `loss`."""

    @abstractmethod
    def scorer(self) -> Callable[[Rows], Tensor]:
        """A function from user rows to their scores for all items, without training noise."""

    @abstractmethod
    def embedding(self) -> Embedding:
        """Export the network as arrays that give the same scores as `scorer`."""


def as_array(tensor: Tensor) -> Floats:
    """Copy a tensor to NumPy, so that later training steps do not change the array."""
    return tensor.numpy(force=True).copy()


def device_named(name: str) -> torch.device:
    present = ["cpu", *(f"cuda:{number}" for number in range(torch.cuda.device_count()))]
    if (name if name != "cuda" else "cuda:0") in present:
        return torch.device(name)
    raise InputError(
        f"There is no device {name} here. torch {torch.__version__} finds {', '.join(present)}. "
        "Use --device cpu; cuda needs an NVIDIA GPU and a CUDA build of torch."
    )


def dropping(share: float, rng: np.random.Generator) -> Callable[[Tensor], Tensor]:
    """A dropout function that draws from the fit's generator, since torch's own is global."""

    def drop(x: Tensor) -> Tensor:
        factors = (rng.random(x.shape, np.float32) >= share) * np.float32(1 / (1 - share))
        return x * torch.as_tensor(factors, device=x.device)

    return drop if share else lambda x: x
