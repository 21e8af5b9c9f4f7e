"""What the training loop needs of a network."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from nearkin import Embedding, Floats, Graph, InputError, Run
from nearkin_plugins.neural.method import USUAL_TEMPERATURE, NeuralMethod
from nearkin_plugins.neural.objectives import Objective, Softmax
from nearkin_plugins.neural.sampling import Batch
from nearkin_plugins.neural.scores import Scores

_FIRST_PRIOR, _PRIOR_RATE = 0.5, 0.02


class Network(nn.Module, ABC):
    """An embedding for each node, a way to encode them, and a loss.

    With the option `prior`, an item's score has a learned multiple of its log popularity added,
    so that the vectors are free to hold taste.
    """

    def __init__(self, graph: Graph, method: NeuralMethod, objective: Objective, run: Run) -> None:
        super().__init__()
        torch.set_num_threads(run.threads)
        self.device = device_named(run.device)
        self.links, self.objective, self._steps = graph.matrix, objective, method.steps(graph)
        self.temperature = (method.temperature or USUAL_TEMPERATURE) if self.softmax else 1.0
        self._rate, self._decay = method.rate, method.decay
        self.users = nn.Parameter(torch.zeros(len(graph.users), method.dim))
        self.items = nn.Parameter(torch.zeros(len(graph.items), method.dim))
        self.prior = nn.Parameter(torch.tensor(_FIRST_PRIOR * method.prior), method.prior)
        log_popularity = torch.tensor(graph.popularity, device=self.device).clamp(min=1).log()
        self._log_popularity = log_popularity - log_popularity.mean()

    @property
    def softmax(self) -> bool:
        """If so, vectors have unit length and a temperature, or they would overfit by growing."""
        return isinstance(self.objective, Softmax)

    @property
    def bias(self) -> Tensor:
        return self.prior * self._log_popularity

    def parameter_groups(self) -> list[dict[str, Any]]:
        """For AdamW."""
        return [
            {"params": [self.users, self.items], "lr": self._rate, "weight_decay": self._decay},
            {"params": [self.prior], "lr": _PRIOR_RATE},
        ]

    def epoch(self, rng: np.random.Generator) -> Iterator[dict[str, Tensor]]:
        """The figures of each step in turn. The one to descend is `loss`."""
        for batch in self.batches(rng):
            yield {"loss": self.objective(self.scores(), batch, rng)}

    def batches(self, rng: np.random.Generator) -> Iterator[Batch]:
        return self.objective.batches(self.links, self._steps, rng)

    @abstractmethod
    def scores(self) -> Scores:
        """The whole graph, encoded without noise."""

    @abstractmethod
    def embedding(self) -> Embedding:
        """Arrays that score as `scores` does."""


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
