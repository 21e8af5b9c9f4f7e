"""The torch module that the graph neural networks extend: embeddings, batches and the loss.

LightGCN and BiGI subclass `Network`, and say how to encode the embeddings. A `Part` is the subgraph
that one step encodes, and `Rivals` are the step's negatives.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from nearkin import Graph, Rows, Run
from nearkin_plugins.neural.messages import backend_for
from nearkin_plugins.neural.method import USUAL_TEMPERATURE, NeuralMethod
from nearkin_plugins.neural.objectives import Objective, Softmax
from nearkin_plugins.neural.parts import Neighbourhoods, Part
from nearkin_plugins.neural.prior import FIRST_PRIOR, PRIOR_RATE, centred_log_popularity
from nearkin_plugins.neural.sampling import Batch, Rivals
from nearkin_plugins.neural.scores import Scores, pick
from nearkin_plugins.neural.trainable import Trainable

# With more items than this, the search for the softmax's temperature starts at a lower one.
_MANY_ITEMS = 1 << 14
_SHARP_TEMPERATURE = 0.18
_THINNING = 4  # each hop samples this many times fewer neighbours than the one before


class Network(Trainable):
    """An embedding for each node, a way to encode them, and a loss.

    With the option `prior`, an item's score has a learned multiple of its log popularity added,
    so that the vectors are free to hold taste.
    """

    def __init__(
        self, graph: Graph, method: NeuralMethod, objective: Objective, hops: int, run: Run
    ) -> None:
        """`hops` is the receptive field: a node's vector depends on the nodes within so many."""
        super().__init__(method.steps(graph), run)
        self.whole = Part(graph.matrix)
        self.objective = objective
        self.sized = method.sized(graph)
        self.backend = backend_for(self.device, self.sized["dim"])
        fanouts = [max(self.sized["fanout"] // _THINNING**hop, 1) for hop in range(hops)]
        self._neighbourhoods = Neighbourhoods(self.adjacency, fanouts) if self.sampled else None
        self.temperature = (method.temperature or USUAL_TEMPERATURE) if self.softmax else 1.0
        if len(graph.items) > _MANY_ITEMS:
            self.first_trial = _SHARP_TEMPERATURE
        self._decay = method.decay
        self.users = nn.Parameter(torch.zeros(len(graph.users), self.sized["dim"]))
        self.items = nn.Parameter(torch.zeros(len(graph.items), self.sized["dim"]))
        self.prior = nn.Parameter(torch.tensor(FIRST_PRIOR * method.prior), method.prior)
        self._log_popularity = centred_log_popularity(graph, self.device)

    @property
    def softmax(self) -> bool:
        return isinstance(self.objective, Softmax)

    @property
    def adjacency(self) -> sparse.csr_array:
        return self.whole.links

    @property
    def sampled(self) -> bool:
        return bool(self.sized["fanout"])

    def bias(self, part: Part) -> Tensor:
        """The popularity term of the score of each item in `part`."""
        popularity = self._log_popularity
        return self.prior * (popularity if part.rows is None else pick(popularity, part.rows[1]))

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [
            {
                "params": [self.users, self.items],
                "lr": self.sized["rate"],
                "weight_decay": self._decay,
            },
            {"params": [self.prior], "lr": PRIOR_RATE},
        ]

    def epoch(self, rng: np.random.Generator) -> Iterator[dict[str, Tensor]]:
        for part, batch, rivals in self.tasks(rng):
            yield {"loss": self.objective(self.scores(part), batch, rivals)}

    def tasks(self, rng: np.random.Generator) -> Iterator[tuple[Part, Batch, Rivals]]:
        """Yield each step's subgraph, positive pairs and negatives, for this rank (process).

        The pairs and the negatives use the subgraph's own row numbers.
        """
        batches = self.objective.batches(self.adjacency, self.steps, rng)
        own = (batch.share(self.ranks) for batch in batches)
        for batch, rivals in self.objective.with_rivals(own, self.adjacency.shape, rng):
            part = self.whole
            if self._neighbourhoods is not None:
                seeds = np.append(batch.user, rivals.user), np.append(batch.item, rivals.item)
                part = self._neighbourhoods.around(*seeds, rng)
            yield part, *part.renumbered(batch, rivals)

    @abstractmethod
    def scores(self, part: Part) -> Scores:
        """Encode the subgraph `part`, without training noise such as dropout."""

    def scorer(self) -> Callable[[Rows], Tensor]:
        scores = self.scores(self.whole)
        return lambda users: torch.cat([*scores.grids(users, np.arange(len(scores.keys)))])
