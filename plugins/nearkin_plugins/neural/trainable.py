"""What the training loop needs of a network, and of its method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from nearkin import Embedding, Floats, InputError, Rows, Run


class Schedule(Protocol):
    """A method's options. The loop chooses those that are None on validation data."""

    name: ClassVar[str]

    @property
    def epochs(self) -> int | None: ...
    @property
    def temperature(self) -> float | None: ...
    @property
    def averaging(self) -> float: ...


class Trainable(nn.Module, ABC):
    temperature: float

    def __init__(self, steps: int, run: Run) -> None:
        """An epoch has about so many `steps`."""
        super().__init__()
        torch.set_num_threads(run.threads)
        self.device = device_named(run.device)
        self.steps = steps
        self.ranks = run.ranks

    @property
    def softmax(self) -> bool:
        """If so, vectors have unit length and a temperature, or they would overfit by growing."""
        return True

    @property
    def sampled(self) -> bool:
        """Whether a step touches only some rows of the tables, whose gradients are sparse."""
        return True

    @abstractmethod
    def parameter_groups(self) -> list[dict[str, Any]]:
        """For AdamW. The first holds the tables of embeddings."""

    @abstractmethod
    def epoch(self, rng: np.random.Generator) -> Iterator[dict[str, Tensor]]:
        """The figures of each step in turn. The one to descend is `loss`."""

    @abstractmethod
    def scorer(self) -> Callable[[Rows], Tensor]:
        """From some users to their scores for all items, without noise."""

    @abstractmethod
    def embedding(self) -> Embedding:
        """Arrays that score as `scorer` does."""


def as_array(tensor: Tensor) -> Floats:
    """A copy, which later steps leave alone."""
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
    """Drawn from the fit's generator, since torch's own is global."""

    def drop(x: Tensor) -> Tensor:
        factors = (rng.random(x.shape, np.float32) >= share) * np.float32(1 / (1 - share))
        return x * torch.as_tensor(factors, device=x.device)

    return drop if share else lambda x: x
