"""Row-by-row operations on vectors and sparse adjacency matrices, for the graph methods.

Importing this does not load numba.
"""

import numpy as np
from scipy import sparse

from nearkin import Floats


def unit_length(vectors: Floats) -> Floats:
    """Each row divided by its length. A row of zeros stays so."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / np.where(lengths > 0, lengths, 1))


def cap_outliers(adjacency: sparse.csr_array, factor: float = 10) -> sparse.csr_array:
    """Clip the edge weights at `factor` times the median of the nodes' heaviest edges.

    Otherwise a few edges, which may be mistakes, would take over a fit.
    """
    heaviest = adjacency.max(axis=1).data  # of the nodes that have an edge
    cap = factor * float(np.quantile(heaviest, 0.5, method="lower"))
    if float(heaviest.max()) <= cap:
        return adjacency
    capped = np.minimum(adjacency.data, cap)
    return sparse.csr_array((capped, adjacency.indices, adjacency.indptr), adjacency.shape)


def transitions(adjacency: sparse.csr_array) -> sparse.csr_array:
    """The transition matrix of a random walk, `D⁻¹A`: each row divided by its sum."""
    totals = np.repeat(adjacency.sum(axis=1, dtype=np.float64), np.diff(adjacency.indptr))
    shares = (adjacency.data / totals).astype(np.float32)
    return sparse.csr_array((shares, adjacency.indices, adjacency.indptr), adjacency.shape)


def strongest(matrix: sparse.csr_array, count: int) -> sparse.csr_array:
    """The `count` largest entries of each row."""
    sizes = np.diff(matrix.indptr)
    kept = np.ones(matrix.nnz, bool)
    for row in np.flatnonzero(sizes > count).tolist():
        start, end = matrix.indptr[row : row + 2]
        kept[start + np.argpartition(matrix.data[start:end], -count)[:-count]] = False
    starts = np.zeros_like(matrix.indptr)
    np.cumsum(sizes.clip(max=count), out=starts[1:])
    return sparse.csr_array((matrix.data[kept], matrix.indices[kept], starts), matrix.shape)


def both_ways(adjacency: sparse.csr_array) -> sparse.csr_array:
    """Make a directed graph undirected, as `A + Aᵀ`. A self-loop still counts once."""
    both = sparse.csr_array(adjacency + adjacency.T - sparse.diags_array(adjacency.diagonal()))
    both.sort_indices()
    return both
