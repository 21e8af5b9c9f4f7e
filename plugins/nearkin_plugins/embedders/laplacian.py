"""The `laplacian` method: Laplacian Eigenmaps, which also handles a disconnected graph.

A node's vector is its entries in the eigenvectors of `Ly = λDy` with the smallest λ, where L is the
graph's Laplacian and D its degrees. In a disconnected graph λ = 0 repeats, which stalls a solver.
Those eigenvectors are constant on each component, so they are written down directly.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nearkin import (
    Cost,
    Embedder,
    Embedding,
    Floats,
    Graph,
    InputError,
    Rows,
    Run,
    hookimpl,
    option,
)
from nearkin_plugins.kernels import rowwise

_USUAL_DIM = 128
_DIMS_TO_TRY = (4, 8, 12, 16, 24, 32, 48, 64, 96)  # on validation data, if `dim` is unset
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
        """The eigensolver's work on a block of `width` vectors.

        The first term of the time is for the sparse products, and the second for keeping the block
        orthogonal. Memory is 48 bytes for each number of the block, and for each edge.
        """
        width = 1.25 * (self.dim or _USUAL_DIM) + 16  # the solver works on some spare vectors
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


class _Eigenpairs(NamedTuple):
    values: Floats  # (dim,): 1 − λ, falling
    vectors: Floats  # (nodes, dim), scaled to unit variance, which suits classifiers
    residual: float  # the solver's


def _smoothest_solutions(
    adjacency: sparse.csr_array, degrees: Floats, dim: int, run: Run
) -> _Eigenpairs:
    """The eigenvectors that tell components apart, and then those that vary inside them."""
    from scipy.sparse.csgraph import connected_components

    n_components, component = connected_components(adjacency, directed=False)
    volumes = np.bincount(component, degrees).astype(np.float64)  # each component's summed degree
    most_varying = len(degrees) - n_components
    constant = _component_codes(volumes, dim, fewest=dim - most_varying, rng=run.rng)[component]
    n_constant = constant.shape[1]
    if n_constant == dim:
        return _Eigenpairs(np.ones(dim), constant, 0.0)
    varying = _varying_solutions(adjacency, degrees, component, volumes, dim - n_constant, run)
    values = np.concatenate([np.ones(n_constant), varying.values])
    return _Eigenpairs(values, np.hstack([constant, varying.vectors]), varying.residual)


def _varying_solutions(
    adjacency: sparse.csr_array,
    degrees: Floats,
    component: Rows,
    volumes: Floats,
    dim: int,
    run: Run,
) -> _Eigenpairs:
    """Solve for λ > 0. `D^-½ A D^-½` has the eigenvalues 1 − λ, with the vectors `D^½ y`."""
    from nearkin_plugins.kernels.eigenvectors import largest_eigenvectors

    nodes = len(degrees)
    inverse_roots = sparse.diags_array(np.where(degrees > 0, degrees, np.inf) ** -0.5)
    normalized = inverse_roots @ adjacency @ inverse_roots
    # The solver must stay orthogonal to these rows: each component's eigenvector for λ = 0.
    shares = np.divide(degrees, volumes[component], out=np.ones(nodes), where=degrees > 0)
    known = sparse.csr_array((np.sqrt(shares), (component, np.arange(nodes))))
    values, vectors, residual = largest_eigenvectors(normalized, dim, known, run)
    return _Eigenpairs(values, inverse_roots @ vectors * np.sqrt(degrees.sum()), residual)


def _component_codes(volumes: Floats, dim: int, fewest: int, rng: np.random.Generator) -> Floats:
    """Eigenvectors with λ = 0, as each component's value in them: (components, some of `dim`).

    There is one fewer of them than there are components, so many tiny components beside a large one
    could use up every dimension. So the smaller components get only the share of `dim` that they
    have of the edges, and random mixtures of their eigenvectors fill that share.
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
