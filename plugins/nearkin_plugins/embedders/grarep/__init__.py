"""The `grarep` method: an SVD of each power of the transition matrix, which `powers` builds."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nearkin import Cost, Embedder, Embedding, Floats, Graph, InputError, Run, hookimpl, option
from nearkin_plugins.embedders.grarep.powers import MOST_CELLS, log_ratios
from nearkin_plugins.kernels import rowwise
from nearkin_plugins.linear.svd import right_singular


@dataclass(frozen=True)
class GraRep(Embedder):
    """Factorises the chances of where a walk is after 1, 2, ... steps (Cao et al., 2015).

    Each step gives a part of the vector, of unit length. The first step scores.
    """

    name = "grarep"
    dim: int = option(
        128, "Length of each vector; the steps share it.", minimum=1, search=(16, 512)
    )
    steps: int = option(4, "The longest walk, K.", minimum=1)
    keep: int = option(1000, "Entries kept for each node and step, the largest.", minimum=1)

    def fit(self, graph: Graph, run: Run) -> Embedding:
        ranks = self._ranks(graph.n_nodes)
        adjacency = rowwise.cap_outliers(graph.adjacency)
        matrices = log_ratios(adjacency, len(ranks), self.keep, run)
        factors = []
        for rank, matrix in zip(ranks, matrices, strict=True):
            factors.append(_factorise(matrix, rank, run))
            run.progress("factorising", len(factors), len(ranks))
        nodes = np.hstack([rowwise.unit_length(vectors) for vectors, _ in factors])
        queries, contexts = factors[0]
        return Embedding.of_nodes(graph, nodes, contexts, queries=queries)

    def cost(self, graph: Graph) -> Cost:
        nodes = graph.n_nodes
        entries = min(nodes * min(nodes, 2 * self.keep), MOST_CELLS)  # of one step
        return Cost(
            seconds=self.steps * (1e-9 * entries * self.dim + 1e-7 * min(nodes**2, MOST_CELLS)),
            memory=8 * entries * (self.steps + 2) + nodes * (24 * self.dim + 4096),
            remedy="Lower the option keep, steps or dim.",
        )

    def _ranks(self, nodes: int) -> list[int]:
        """`dim`, shared evenly among the steps."""
        ranks = [len(part) for part in np.array_split(range(self.dim), self.steps) if len(part)]
        if ranks[0] > nodes:
            raise InputError(
                f"grarep finds at most {nodes * self.steps} dimensions here: one for each of the "
                f"{nodes} nodes in each of {self.steps} steps. Lower the option dim."
            )
        return ranks


def _factorise(matrix: sparse.csr_array, rank: int, run: Run) -> tuple[Floats, Floats]:
    """`U√Σ` and `V√Σ`. Where the matrix has a lower rank, the last columns are zero."""
    nodes, contexts = np.zeros((2, matrix.shape[0], rank), np.float32)
    if matrix.nnz:
        values, right = right_singular(matrix, rank, run)
        nodes[:, : len(values)] = matrix @ right / np.sqrt(values)
        contexts[:, : len(values)] = right * np.sqrt(values)
    return nodes, contexts


@hookimpl
def embedders() -> list[type[Embedder]]:
    return [GraRep]
