"""The `laplacian` method: Laplacian Eigenmaps, which also handles a disconnected graph."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from nearkin import Cost, Embedder, Embedding, Floats, Graph, InputError, Run, hookimpl, option
from nearkin_plugins.kernels import rowwise

_USUAL_DIM = 128
_DIMS_TO_TRY = (4, 8, 12, 16, 24, 32, 48, 64, 96)
_MOST_FOR_COMPONENTS = 0.75  # of the dimensions; the rest tell a component's own nodes apart


@dataclass(frozen=True)
class Laplacian(Embedder):
    """The smoothest functions on the graph: `Ly = λDy` (Belkin and Niyogi, 2003).

    The constant solution is left out. Edges count in both directions.
    """

    name = "laplacian"
    dim: int | None = option(
        None,
        "Length of each vector. Unset: up to 128, tuned when recommending.",
        minimum=1,
        search=(4, 256),
    )

    def fit(self, graph: Graph, run: Run) -> Embedding:
        adjacency = rowwise.cap_outliers(graph.adjacency)
        if graph.directed:
            adjacency = rowwise.both_ways(adjacency)
        degrees = adjacency.sum(axis=1, dtype=np.float64)
        dim = self._dim(int(np.count_nonzero(degrees)))
        values, solutions, residual = _smoothest_solutions(adjacency, degrees, dim, run)
        popularity = degrees / degrees.mean()

        def truncated(dim: int) -> Embedding:
            """Scores by the edge weight that the first `dim` solutions predict."""
            nodes = solutions[:, :dim]
            queries = nodes * values[:dim]
            keys = nodes * popularity[:, None]
            embedding = Embedding.of_nodes(graph, nodes, keys, queries=queries, bias=popularity)
            return replace(embedding, options={"dim": dim}, figures={"residual": residual})

        if self.dim or run.validation is None:
            return truncated(dim)
        smaller_dims = [smaller for smaller in _DIMS_TO_TRY if smaller < dim]
        return max(map(truncated, [*smaller_dims, dim]), key=run.validation)

    def cost(self, graph: Graph) -> Cost:
        width = 1.25 * (self.dim or _USUAL_DIM) + 16
        edges = graph.adjacency.nnz
        return Cost(
            seconds=width * (5e-8 * edges + 1e-8 * graph.n_nodes * width),
            memory=48 * graph.n_nodes * width + 48 * edges,
        )

    def _dim(self, linked_nodes: int) -> int:
        most = linked_nodes - 1
        dim = self.dim or min(_USUAL_DIM, most)
        if not 0 < dim <= most:
            raise InputError(
                f"laplacian finds at most {most} dimensions here: one fewer than the nodes that "
                "have an edge. Lower the option dim, or choose another method."
            )
        return dim


def _smoothest_solutions(
    adjacency: sparse.csr_array, degrees: Floats, dim: int, run: Run
) -> tuple[Floats, Floats, float]:
    """Each solution's `1 − λ`, the solutions as (nodes, dim), and the solver's residual.

    They have unit variance, which suits classifiers.
    """
    from scipy.sparse.csgraph import connected_components

    from nearkin_plugins.kernels.eigenvectors import largest_eigenvectors

    nodes = len(degrees)
    n_components, component = connected_components(adjacency, directed=False)
    volumes = np.bincount(component, degrees).astype(np.float64)
    # A solution is either constant on each component (`between`), or varies inside one (`within`).
    # At most `nodes - n_components` vary, so the rest of `dim` must be constant ones.
    codes = _component_codes(volumes, dim, fewest=dim - (nodes - n_components), rng=run.rng)
    between = codes[component]
    if between.shape[1] == dim:
        return np.ones(dim), between, 0.0

    # `D^-½ A D^-½` has the eigenvalues 1 − λ, with the vectors `D^½ y`.
    inverse_root_degrees = sparse.diags_array(np.where(degrees > 0, degrees, np.inf) ** -0.5)
    shares = np.divide(degrees, volumes[component], out=np.ones(nodes), where=degrees > 0)
    constants = sparse.csr_array((np.sqrt(shares), (component, np.arange(nodes))))
    values, vectors, residual = largest_eigenvectors(
        inverse_root_degrees @ adjacency @ inverse_root_degrees,
        dim - between.shape[1],
        constants,
        run,
    )
    within = inverse_root_degrees @ vectors * np.sqrt(degrees.sum())
    all_values = np.concatenate([np.ones(between.shape[1]), values])
    return all_values, np.hstack([between, within]), residual


def _component_codes(volumes: Floats, dim: int, fewest: int, rng: np.random.Generator) -> Floats:
    """Solutions with λ = 0, which tell the components apart: (components, some of `dim`).

    There is one fewer than there are components, so many tiny components beside a large one could
    use up every dimension. They get the share of `dim` that they have of the edges, and random
    mixtures of them fill it.
    """
    linked = volumes > 0
    shares = volumes[linked] / volumes.sum()
    fair_width = math.ceil(dim * min(1 - shares.max(), _MOST_FOR_COMPONENTS))
    width = min(max(fair_width, fewest), len(shares) - 1)
    mixtures = np.column_stack([np.ones(len(shares)), rng.standard_normal((len(shares), width))])
    roots = np.sqrt(shares)[:, None]
    orthonormal = np.linalg.qr(roots * mixtures).Q
    codes = np.zeros((len(volumes), width))
    codes[linked] = orthonormal[:, 1:] / roots  # the first is the constant solution
    return codes


@hookimpl
def embedders() -> list[type[Embedder]]:
    return [Laplacian]
