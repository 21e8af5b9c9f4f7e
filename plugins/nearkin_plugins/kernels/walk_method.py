"""The base class of DeepWalk, node2vec and struc2vec, with their shared options and training.

Each trains skip-gram (word2vec) on random walks, and a subclass only says how to walk. Importing
this does not load numba.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

from nearkin import Cost, Embedder, Embedding, Graph, InputError, Run, option
from nearkin_plugins.kernels.pair_scores import scoring_pairs

if TYPE_CHECKING:
    from nearkin_plugins.kernels.walks import Walker


@dataclass(frozen=True)
class WalkMethod(Embedder):
    """Skip-gram over random walks. Such methods differ in how they walk."""

    dim: int = option(128, "Length of each vector.", minimum=1, search=(16, 256))
    walks: int = option(10, "Walks started from each node in an epoch.", minimum=1)
    length: int = option(80, "Nodes in each walk.", minimum=2, maximum=1_000_000)
    window: int = option(
        10, "Steps to each side that count as context.", minimum=1, maximum=1000, search=(1, 10)
    )
    epochs: int = option(1, "Passes over the graph, each with new walks.", minimum=1)
    negatives: int = option(5, "Negatives for each context; 0 is hierarchical softmax.", minimum=0)
    rate: float = option(
        0.035, "Learning rate at the start.", minimum=1e-6, maximum=1, search=(0.005, 0.1)
    )

    @abstractmethod
    def walker(self, graph: Graph, run: Run) -> "Walker":
        """Return the function that generates this method's random walks on `graph`."""

    def fit(self, graph: Graph, run: Run) -> Embedding:
        from nearkin_plugins.kernels import skip_gram

        if graph.bipartite and not self.negatives:
            raise InputError(
                "Hierarchical softmax learns no context vectors, which scoring a user against an "
                "item needs. Set negatives to 1 or more, or embed a plain graph."
            )
        rounds = self.walks * self.epochs
        corpus = skip_gram.Corpus(self.walker(graph, run), graph.n_nodes, rounds, self.length)
        if not self.negatives:
            nodes = skip_gram.with_tree(corpus, self.dim, self.window, self.rate, run)
            return Embedding.of_nodes(graph, nodes)
        nodes, contexts, bias = skip_gram.with_negatives(
            corpus, self.dim, self.window, self.negatives, self.rate, run
        )
        return scoring_pairs(Embedding.of_nodes(graph, nodes, contexts, bias=bias), graph)

    def cost(self, graph: Graph) -> Cost:
        """Time grows with the pairs of a node and a context, times `dim`.

        Each takes 0.3 ns with negative sampling, and 1.5 ns with hierarchical softmax, which also
        needs more bytes for each node. The walks are never stored, so they add no memory.
        """
        pairs = graph.n_nodes * self.walks * self.epochs * self.length * self.window
        per_node = 16 * self.dim + (64 if self.negatives else 400)
        return Cost(
            seconds=pairs * self.dim * (3e-10 if self.negatives else 1.5e-9),
            memory=graph.n_nodes * per_node + 32 * graph.adjacency.nnz,
        )
