"""The network and training step of BiGI (bipartite graph infomax; Cao et al., 2021).

A graph encoder gives user and item vectors, and an MLP scores their pairs. The loss is
`λ Lm + (1 − λ) Lr`, where λ is the option `infomax`. `Lr` ranks a user's items above sampled
negatives. `Lm`, the infomax loss, is that of a discriminator which tells the true graph's edges
from those of a randomly corrupted copy. It joins only one step in `infomax_every`.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from nearkin import Embedding, Graph, Run
from nearkin_plugins.embedders.bigi.encoder import Encoder
from nearkin_plugins.embedders.bigi.infomax import Infomax, View
from nearkin_plugins.embedders.bigi.options import BigiOptions
from nearkin_plugins.embedders.bigi.ranker import MlpScores, Ranker
from nearkin_plugins.embedders.bigi.subgraphs import Enclosure, corrupted
from nearkin_plugins.neural.messages import Messages
from nearkin_plugins.neural.network import Network
from nearkin_plugins.neural.objectives import Margin, Objective, Softmax
from nearkin_plugins.neural.parts import Part
from nearkin_plugins.neural.sampling import negative_chances
from nearkin_plugins.neural.scores import pick, unit_length
from nearkin_plugins.neural.trainable import as_array, dropping

_INFOMAX_EDGES = 256  # of each graph, at most, in a step
_LEVELLING = 0.1  # the weight of the softmax's penalty that keeps users' scores comparable
# "Sharers" are the users of a step who share one set of sampled negatives.
_NEGATIVES_A_SHARER = 4  # so a step reads as many item vectors for large sets as for small ones
_FEWEST_SHARERS = 256
_QUICK_BETAS = 0.7, 0.99  # Adam's usual momentum would outlast a fit of a few dozen steps


class _Structure(NamedTuple):
    """What a step needs of one graph, true or corrupted."""

    means: Messages  # averages each node's neighbours, for the encoder
    enclosure: Enclosure  # samples edges and the nodes around them, for the discriminator


class BigiNetwork(Network):
    def __init__(self, graph: Graph, method: BigiOptions, run: Run) -> None:
        self._method = method
        super().__init__(graph, method, _objective(graph, method), 2 * method.layers or 1, run)
        dim = self.sized["dim"]
        self.encoder = Encoder(dim, method.layers, method.one_hop, self.sized["diagonal"])
        self.ranker = Ranker(dim, method.dot)
        self.infomax = Infomax(dim, method.attention)
        self._whole = self._structure(self.adjacency)
        if method.settles_fast and not self.sampled:
            self.betas = _QUICK_BETAS
        if method.start == "random":
            self._randomise(run.rng)

    def parameter_groups(self) -> list[dict[str, Any]]:
        ranking = [*self.encoder.parameters(), *self.ranker.parameters()]
        return [
            *super().parameter_groups(),
            {"params": ranking, "lr": self._method.network_rate},
            {"params": list(self.infomax.parameters()), "lr": self.sized["infomax_rate"]},
        ]

    def epoch(self, rng: np.random.Generator) -> Iterator[dict[str, Tensor]]:
        """Yield each step's loss: the ranking loss, and in some steps the infomax loss too."""
        method = self._method
        dropout = dropping(method.dropout, rng)
        last_corrupted = None
        for step, (part, batch, rivals) in enumerate(self.tasks(rng)):
            inputs = part.of(self.users, self.items)
            true = self._structure_of(part)
            users, items = self.encoder(*inputs, true.means, dropout)
            ranking = self.objective(self._scores(users, items, part), batch, rivals)
            loss = (1 - method.infomax) * ranking
            if not method.infomax or step % method.infomax_every:
                yield {"loss": loss}
                continue
            if part is not last_corrupted:  # the whole graph once an epoch, or each new sample
                last_corrupted = part
                self.infomax.regroup(*inputs, method.clusters, rng)
                false = self._structure(corrupted(part.links, method.flip_chance(part.links), rng))
            corrupt = self.encoder(*self._shuffled(inputs, rng), false.means, dropout)
            views = View(true.enclosure, users, items), View(false.enclosure, *corrupt)
            infomax, accuracy = self.infomax(*views, min(len(batch.item), _INFOMAX_EDGES), rng)
            yield {"loss": loss + method.infomax * infomax, "discriminator": accuracy}

    def scores(self, part: Part) -> MlpScores:
        users, items = self.encoder(
            *part.of(self.users, self.items), self._structure_of(part).means
        )
        return self._scores(users, items, part)

    def embedding(self) -> Embedding:
        users, items = self._ranked(*self.encoder(self.users, self.items, self._whole.means))
        mlp = self.ranker.as_mlp(self.temperature)
        bias = as_array(self.bias(self.whole))
        return Embedding(as_array(users), as_array(items), bias, mlp=mlp)

    def _scores(self, users: Tensor, items: Tensor, part: Part) -> MlpScores:
        scores: MlpScores = self.ranker(
            *self._ranked(users, items), self.bias(part), self.temperature
        )
        return scores

    def _ranked(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        """The vectors as the MLP gets them: of unit length if the loss is a softmax."""
        return (unit_length(users), unit_length(items)) if self.softmax else (users, items)

    def _structure_of(self, part: Part) -> _Structure:
        return self._whole if part is self.whole else self._structure(part.links)

    def _structure(self, links: sparse.csr_array) -> _Structure:
        means = Messages(links, self.device, receiver=1, sender=0, backend=self.backend)
        return _Structure(means, Enclosure.of(links, self._method.hops, self._method.neighbours))

    def _shuffled(self, sides: Sequence[Tensor], rng: np.random.Generator) -> Sequence[Tensor]:
        return [pick(x, rng.permutation(len(x))) for x in sides] if self._method.shuffle else sides

    def _randomise(self, rng: np.random.Generator) -> None:
        """Replace the parts' designed initial weights with Xavier's random ones."""
        generator = torch.Generator().manual_seed(int(rng.integers(1 << 62)))
        for part in self.encoder, self.ranker, self.infomax:
            for weights in part.parameters():
                if weights.requires_grad and weights.ndim == 2:
                    nn.init.xavier_uniform_(weights, generator=generator)


def _objective(graph: Graph, method: BigiOptions) -> Objective:
    if method.loss == "margin":
        return Margin(method.margin)
    negatives = method.sized(graph)["negatives"]
    sharers = max(negatives // _NEGATIVES_A_SHARER, _FEWEST_SHARERS)
    return Softmax(negative_chances(graph.popularity, negatives), _LEVELLING, sharers)
