"""The method `sasrec`: a transformer that predicts a user's next item from their latest ones.

This file registers the method and estimates its cost. The network is imported only in `fit`, so
that listing the methods does not load torch.
"""

from dataclasses import dataclass, replace
from typing import Self

from nearkin import Cost, Embedder, Embedding, Graph, Run, hookimpl
from nearkin_plugins.embedders.sasrec.options import SasrecOptions
from nearkin_plugins.neural.method import USUAL_EPOCHS

# A budget that affords fewer epochs is not worth spending, and more of them seldom gain.
_FEWEST_EPOCHS = 3
_MOST_EPOCHS = 34


@dataclass(frozen=True)
class Sasrec(SasrecOptions):
    """Self-attention over a user's latest events predicts the next (Kang and McAuley, 2018).

    The loss is a sampled softmax over cosines. Every event counts as one.
    """

    name = "sasrec"
    bipartite_only = uses_order = True
    default_candidate = needs_budget = True
    preference = -0.5

    def fit(self, graph: Graph, run: Run) -> Embedding:
        from nearkin_plugins.embedders.sasrec.network import SasrecNetwork
        from nearkin_plugins.neural.training import Training

        training = Training(SasrecNetwork(graph, self, run), self, run)
        embedding = training.embedding(self.most_epochs)
        return replace(embedding, options={**embedding.options, **self.sized(graph)})

    def within(self, seconds: float, graph: Graph) -> Self:
        """The method with `most_epochs` set to what `seconds` afford, unless a limit is set."""
        if self.epochs or self.most_epochs:
            return self
        affordable = int(seconds / self._seconds_an_epoch(graph))
        return replace(self, most_epochs=min(max(affordable, _FEWEST_EPOCHS), _MOST_EPOCHS))

    def cost(self, graph: Graph) -> Cost:
        """The time of all epochs, and the memory of the vectors, the events and one batch.

        The factors inside `floats_per_event` and `vector_bytes` are rough counts of the float32
        arrays of each size that training holds at once. An event of the log takes 64 bytes.
        """
        events = len(graph.histories.items)
        dim = self.dim
        sized = self.sized(graph)
        tables = 1 if sized["tied"] else 2
        floats_per_event = sized["layers"] * (30 * dim + 3 * self.events) + 6 * self.negatives
        batch_bytes = 4 * self.batch * floats_per_event
        vector_bytes = 4 * dim * (10 * tables * len(graph.items) + 3 * len(graph.users))
        return Cost(
            seconds=(self.epochs or self.most_epochs or USUAL_EPOCHS)
            * self._seconds_an_epoch(graph),
            memory=vector_bytes + 64 * events + batch_bytes,
            remedy="Lower the option dim or batch, or use less data.",
        )

    def _seconds_an_epoch(self, graph: Graph) -> float:
        """For each event: 1 ns for each unit of the blocks' work, and 10 ns for each negative."""
        attention = 1e-9 * self.sized(graph)["layers"] * self.dim * (self.dim + self.events)
        softmax = 1e-8 * self.negatives
        return float(len(graph.histories.items) * (attention + softmax))


@hookimpl
def embedders() -> list[type[Embedder]]:
    return [Sasrec]
