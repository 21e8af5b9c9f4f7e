"""The `grarep` method: node vectors from an SVD of each power of a walk's transition matrix.

The k-th power has the probabilities of where a walk is after k steps. `powers.py` builds a sparse
matrix from each power, and this file factorises them and joins the results side by side.
"""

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
        dims = self._dims_per_step(graph.n_nodes)
        adjacency = rowwise.cap_outliers(graph.adjacency)
        matrices = log_ratios(adjacency, len(dims), self.keep, run)
        factors = []
        for dim, matrix in zip(dims, matrices, strict=True):
            factors.append(_factorise(matrix, dim, run))
            run.progress("factorising", len(factors), len(dims))
        nodes = np.hstack([rowwise.unit_length(vectors) for vectors, _ in factors])
        queries, contexts = factors[0]  # scores come from the first step, which models the edges
        return Embedding.of_nodes(graph, nodes, contexts, queries=queries)

    def cost(self, graph: Graph) -> Cost:
        """For each step, the time to compute its matrix and to factorise that."""
        nodes = graph.n_nodes
        entries = min(nodes * min(nodes, 2 * self.keep), MOST_CELLS)  # of one step
        svd_seconds = 1e-9 * entries * self.dim  # 1 ns for an entry and a dimension
        power_seconds = 1e-7 * min(nodes**2, MOST_CELLS)  # 100 ns for each cell computed
        matrix_bytes = 8 * entries * (self.steps + 2)  # a value and a column for each entry
        bytes_per_node = 24 * self.dim + 4096
        return Cost(
            seconds=self.steps * (svd_seconds + power_seconds),
            memory=matrix_bytes + nodes * bytes_per_node,
            remedy="Lower the option keep, steps or dim.",
        )

    def _dims_per_step(self, nodes: int) -> list[int]:
        """`dim`, shared evenly among the steps."""
        dims = [len(part) for part in np.array_split(range(self.dim), self.steps) if len(part)]
        if dims[0] > nodes:
            raise InputError(
                f"grarep finds at most {nodes * self.steps} dimensions here: one for each of the "
                f"{nodes} nodes in each of {self.steps} steps. Lower the option dim."
            )
        return dims


def _factorise(matrix: sparse.csr_array, dim: int, run: Run) -> tuple[Floats, Floats]:
    """`U√Σ` and `V√Σ`. Where the matrix has a rank below `dim`, the last columns are zero."""
    nodes, contexts = np.zeros((2, matrix.shape[0], dim), np.float32)
    if matrix.nnz:
        values, right = right_singular(matrix, dim, run)
        nodes[:, : len(values)] = matrix @ right / np.sqrt(values)
        contexts[:, : len(values)] = right * np.sqrt(values)
    return nodes, contexts


@hookimpl
def embedders() -> list[type[Embedder]]:
    return [GraRep]
