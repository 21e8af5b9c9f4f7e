"""Laplacian Eigenmaps."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from nearkin import Cost, Embedder, Embedding, Graph, InputError, Run, hookimpl, option
from nearkin_plugins.kernels import rowwise

_USUAL_DIM = 128
_DIMS_TO_TRY = (4, 8, 12, 16, 24, 32, 48, 64, 96)


@dataclass(frozen=True)
class Laplacian(Embedder):
    """The smoothest functions on the graph: `Ly = λDy` (Belkin and Niyogi, 2003).

    Each component's constant solution is left out. Edges count in both directions.
    """

    name = "laplacian"
    dim: int | None = option(
        None,
        "Length of each vector. Unset: up to 128, tuned when recommending.",
        minimum=1,
        search=(4, 256),
    )

    def fit(self, graph: Graph, run: Run) -> Embedding:
        from scipy.sparse.csgraph import connected_components

        from nearkin_plugins.kernels.eigenvectors import largest_eigenvectors

        adjacency = rowwise.both_ways(graph.adjacency) if graph.directed else graph.adjacency
        degrees = adjacency.sum(axis=1, dtype=np.float64)
        count, component = connected_components(adjacency, directed=False)
        volumes = np.bincount(component, degrees)[component]
        dim = self._dim(graph.n_nodes, count)

        # `D^-½ A D^-½` has the eigenvalues 1 − λ, with the vectors `D^½ y`.
        shrink = sparse.diags_array(np.where(degrees > 0, degrees, np.inf) ** -0.5)
        shares = np.divide(degrees, volumes, out=np.ones_like(degrees), where=degrees > 0)
        constants = sparse.csr_array((np.sqrt(shares), (component, np.arange(graph.n_nodes))))
        values, vectors, residual = largest_eigenvectors(
            shrink @ adjacency @ shrink, dim, constants, run
        )
        total = degrees.sum()
        y = shrink @ vectors * np.sqrt(total)  # of unit variance, which suits classifiers
        popularity = degrees * graph.n_nodes / total

        def cut(dim: int) -> Embedding:
            """Scores by the edge weight that the first `dim` solutions predict."""
            nodes = y[:, :dim]
            queries = nodes * values[:dim] * (volumes / total)[:, None]
            keys = nodes * popularity[:, None]
            embedding = Embedding.of_nodes(graph, nodes, keys, queries=queries, bias=popularity)
            return replace(embedding, options={"dim": dim}, figures={"residual": residual})

        if self.dim or run.validation is None:
            return cut(dim)
        return max(map(cut, [*(d for d in _DIMS_TO_TRY if d < dim), dim]), key=run.validation)

    def cost(self, graph: Graph) -> Cost:
        width, edges = 1.25 * (self.dim or _USUAL_DIM) + 16, graph.adjacency.nnz
        return Cost(
            seconds=width * (5e-8 * edges + 1e-8 * graph.n_nodes * width),
            memory=48 * graph.n_nodes * width + 48 * edges,
        )

    def _dim(self, nodes: int, components: int) -> int:
        dim = self.dim or min(_USUAL_DIM, nodes - components)
        if not 0 < dim <= nodes - components:
            raise InputError(
                f"laplacian finds at most {nodes - components} dimensions here: one for each of "
                f"the {nodes} nodes, less one for each connected component. Lower the option dim, "
                "or choose another method."
            )
        return dim


@hookimpl
def embedders() -> list[type[Embedder]]:
    return [Laplacian]
