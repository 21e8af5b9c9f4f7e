"""The method `sasrec`: a transformer that predicts a user's next item from their latest ones.

This file registers the method and estimates its cost. The network is imported only in `fit`, so
that listing the methods does not load torch.
"""

from dataclasses import dataclass

from nearkin import Cost, Embedder, Embedding, Graph, Run, hookimpl
from nearkin_plugins.embedders.sasrec.options import SasrecOptions
from nearkin_plugins.neural.method import USUAL_EPOCHS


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

        return Training(SasrecNetwork(graph, self, run), self, run).embedding()

    def cost(self, graph: Graph) -> Cost:
        events = len(graph.histories.items)
        dim = self.dim
        seconds_per_event = 1e-9 * self.layers * dim * (dim + self.events) + 1e-8 * self.negatives
        floats_per_event = self.layers * (30 * dim + 3 * self.events) + 6 * self.negatives
        batch_bytes = 4 * self.batch * floats_per_event
        vector_bytes = 4 * dim * (10 * len(graph.items) + 3 * len(graph.users))
        return Cost(
            seconds=(self.epochs or USUAL_EPOCHS) * events * seconds_per_event,
            memory=vector_bytes + 64 * events + batch_bytes,
            remedy="Lower the option dim or batch, or use less data.",
        )


@hookimpl
def embedders() -> list[type[Embedder]]:
    return [Sasrec]
