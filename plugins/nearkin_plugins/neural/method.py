"""The base class of the graph neural network methods, with their shared options and cost model.

LightGCN and BiGI extend it. A gradient step either encodes the whole graph or, on a large one, a
sample of `fanout` neighbours for each node. Importing this does not load torch.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from nearkin import Cost, Embedder, Graph, Spread, option

# The defaults when there is no validation data to tune on.
USUAL_EPOCHS = 20
USUAL_TEMPERATURE = 0.27

# While every step encodes the whole graph, an epoch is a few large steps.
FEW_STEPS = 8
_LARGEST_BATCH = 1 << 18  # user-item pairs in such a step, roughly

# Beyond so many pairs, an epoch of small steps on sampled neighbours is the quicker one.
_MOST_PAIRS_UNSAMPLED = 20_000_000
_FANOUT = 8  # neighbours sampled for each node
_SAMPLED_BATCH = 1 << 13  # pairs in a sampled step
SAMPLED_RATE = 0.02  # the embeddings' learning rate in sampled steps
FEW_NEGATIVES = 1024  # negative items in a softmax: LightGCN's when sampling, and BiGI's

USUAL_DIM = 64
_LONGEST_DIM = 256
_ITEMS_A_DIMENSION = 64  # with more items than this for each dimension, `dim` is doubled
_LARGEST_TABLE = 1 << 25  # numbers; a fit's memory is some dozens of such tables


@dataclass(frozen=True)
class NeuralMethod(Embedder, ABC):
    """A network over the user-item graph, trained by gradient descent. Every pair counts as one."""

    bipartite_only = True
    spread = Spread.COPIES
    epochs: int | None = option(
        None, "Passes over the pairs. Unset: the best on validation data.", minimum=1
    )
    batch: int | None = option(
        None, "Pairs in a step. Unset: an eighth of them, or 8,192 if sampling.", minimum=1
    )
    fanout: int | None = option(
        None,
        "Neighbours that a step samples for each node; 0 encodes the whole graph. Unset: by size.",
        minimum=0,
    )
    start: str = option(
        "spectral",
        "Where a cold fit starts: from an SVD, or noise.",
        choices=("spectral", "random"),
    )
    rate: float | None = option(
        None, "Learning rate of the embeddings. Unset: 0.06, or 0.02 if sampling.", minimum=1e-6
    )
    decay: float = option(0.1, "Weight decay of the embeddings.", minimum=0, search=(0.01, 1))
    averaging: float = option(
        0.9, "Memory of the running mean of the weights; 0 for none.", minimum=0, maximum=0.9999
    )
    negatives: int | None = option(
        None,
        "Negative items that a softmax step shares. Unset: 8,192, or 1,024 if sampling.",
        minimum=2,
    )
    temperature: float | None = option(
        None, "Divides the scores in the softmax. Unset: the best in short trials.", minimum=0.01
    )
    prior: bool = option(True, "Add a learned multiple of an item's log popularity to its score.")

    @abstractmethod
    def by_size(self, graph: Graph, fanout: int) -> dict[str, Any]:
        """Values for `dim`, `rate`, `negatives` and any other option that follows the size."""

    def sized(self, graph: Graph) -> dict[str, Any]:
        """The options that follow the graph's size, each as it was set, if it was."""
        usual = _FANOUT * (graph.matrix.nnz > _MOST_PAIRS_UNSAMPLED)
        fanout = usual if self.fanout is None else self.fanout
        given = self.settings()
        values = {
            name: value if given[name] is None else given[name]
            for name, value in self.by_size(graph, fanout).items()
        }
        return values | {"fanout": fanout}

    def steps(self, graph: Graph) -> int:
        """The number of gradient steps in an epoch."""
        pairs = int(graph.matrix.nnz)
        if self.batch:
            return -(-pairs // self.batch)
        if self.sized(graph)["fanout"]:
            return max(FEW_STEPS, pairs // _SAMPLED_BATCH)
        return self.steps_unsampled(graph)

    def steps_unsampled(self, graph: Graph) -> int:
        """The usual number of steps in an epoch, if each encodes the whole graph."""
        return max(FEW_STEPS, int(graph.matrix.nnz) // _LARGEST_BATCH)

    def estimate(self, graph: Graph, products: int, width: int) -> Cost:
        """Estimate the time and memory of a fit.

        The network encodes with `products` sparse products, and scores with vectors of `width`.
        """
        pairs = int(graph.matrix.nnz)
        steps = self.steps(graph)
        dim = self.sized(graph)["dim"]
        table = graph.n_nodes * dim
        negatives = min(self.sized(graph)["negatives"], len(graph.items))
        # Seconds in a step: each product visits every pair and every number of the embedding table,
        # and the rest of the step passes over the table again. Sampling cuts that down.
        encoding = products * (8e-10 * pairs * dim + 3e-9 * table) + 1e-8 * table
        if fanout := self.sized(graph)["fanout"]:
            encoding *= min(4 * fanout * pairs / steps / graph.n_nodes, 1)
        # Seconds in an epoch, for the positive pairs and for each user's negatives.
        scoring = width * (5e-9 * pairs + 2e-10 * len(graph.users) * negatives)
        batch = (4 * pairs + len(graph.users) * negatives) / steps  # a step's scores, roughly
        return Cost(
            seconds=(self.epochs or USUAL_EPOCHS) * (steps * encoding + scoring),
            # Bytes: float32 arrays of the table's size, a step's scores, and the graph.
            memory=4 * table * (20 + 2 * products) + 20 * batch + 64 * pairs,
            remedy="Lower the option dim or batch, or use less data.",
        )


def suitable_dim(graph: Graph) -> int:
    """The length of vector that suits the catalogue.

    A large catalogue has many small communities, and telling them apart takes long vectors.
    """
    dim = USUAL_DIM
    while dim < _LONGEST_DIM and len(graph.items) > _ITEMS_A_DIMENSION * dim:
        if graph.n_nodes * 2 * dim > _LARGEST_TABLE:
            break
        dim *= 2
    return dim
