"""The options that the graph networks share. Importing this loads no torch."""

from abc import ABC
from dataclasses import dataclass

from nearkin import Cost, Embedder, Graph, option

USUAL_EPOCHS, USUAL_TEMPERATURE = 20, 0.27  # where there is no validation data to choose by

# Every step encodes the whole graph, so an epoch is a few large steps.
_STEPS, _LARGEST_BATCH = 8, 1 << 18


@dataclass(frozen=True)
class NeuralMethod(Embedder, ABC):
    """A network over the user-item graph, trained by gradient descent. Every pair counts as one."""

    bipartite_only = True
    dim: int = option(64, "Length of each vector.", minimum=1)
    epochs: int | None = option(
        None, "Passes over the pairs. Unset: the best on validation data.", minimum=1
    )
    batch: int | None = option(None, "Pairs in a step. Unset: an eighth of them.", minimum=1)
    start: str = option(
        "spectral",
        "Where a cold fit starts: from an SVD, or noise.",
        choices=("spectral", "random"),
    )
    rate: float = option(0.06, "Learning rate of the embeddings.", minimum=1e-6)
    decay: float = option(0.1, "Weight decay of the embeddings.", minimum=0)
    averaging: float = option(
        0.9, "Memory of the running mean of the weights; 0 for none.", minimum=0, maximum=0.9999
    )
    negatives: int = option(1024, "Negative items that a softmax step shares.", minimum=2)
    temperature: float | None = option(
        None, "Divides the scores in the softmax. Unset: the best in short trials.", minimum=0.01
    )
    prior: bool = option(True, "Add a learned multiple of an item's log popularity to its score.")

    def steps(self, graph: Graph) -> int:
        """How many an epoch has."""
        pairs = int(graph.matrix.nnz)
        return -(-pairs // self.batch) if self.batch else max(_STEPS, pairs // _LARGEST_BATCH)

    def estimate(self, graph: Graph, products: int, width: int) -> Cost:
        """For a network of so many sparse products, that scores with vectors of this width."""
        pairs, steps, table = int(graph.matrix.nnz), self.steps(graph), graph.n_nodes * self.dim
        negatives = min(self.negatives, len(graph.items))
        encoding = products * (8e-10 * pairs * self.dim + 3e-9 * table) + 1e-8 * table
        scoring = width * (5e-9 * pairs + 2e-10 * len(graph.users) * negatives)
        batch = (pairs * width + len(graph.users) * negatives) / steps
        return Cost(
            seconds=(self.epochs or USUAL_EPOCHS) * (steps * encoding + scoring),
            memory=4 * table * (20 + 2 * products) + 20 * batch + 64 * pairs,
            remedy="Lower the option dim or batch, or use less data.",
        )
