"""struc2vec's rings: the degrees of the nodes at each distance from each node.

A node's ring in layer k is the set of nodes exactly k hops away. struc2vec compares two nodes'
rings to tell how alike their structural roles are.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from nearkin import Rows, Run
from nearkin_plugins.kernels.compiling import kernel
from nearkin_plugins.kernels.threads import in_threads

_BLOCK_NODES = 256  # start nodes in one job of a thread


class Rings(NamedTuple):
    """The degree histogram of every ring: one row for each layer and node, lowest layer first."""

    counts: sparse.csr_array  # (layers × nodes, distinct degrees)
    degrees: Rows  # the degree that each column stands for, ascending
    nodes: int


def around(adjacency: sparse.csr_array, layers: int, run: Run) -> Rings:
    """Compute each node's first `layers` rings, or all its rings if `layers` is 0."""
    nodes = adjacency.shape[0]
    degrees, degree_columns = np.unique(np.diff(adjacency.indptr), return_inverse=True)
    _, component = connected_components(adjacency, directed=False)
    reachable = np.bincount(component)[component]
    edges = adjacency.indptr.astype(np.int64), adjacency.indices.astype(np.int32)

    def search(first: int) -> Rows:
        last = min(first + _BLOCK_NODES, nodes)
        return _search(
            *edges, degree_columns, len(degrees), reachable, first, last, layers or nodes
        )

    firsts = range(0, nodes, _BLOCK_NODES)
    found = []
    for block in in_threads(search, firsts, run.threads):
        found.append(block)
        run.progress("rings", len(found), len(firsts))
    layer, node, column, count = np.concatenate(found).T
    shape = (int(layer.max()) + 1) * nodes, len(degrees)
    row = layer.astype(np.int64) * nodes + node
    counts = sparse.csr_array((count, (row, column)), shape)
    return Rings(counts, degrees, nodes)


@kernel
def _search(
    indptr: Rows,
    indices: Rows,
    degree_columns: Rows,
    n_columns: int,
    reachable: Rows,
    first: int,
    last: int,
    layers: int,
) -> Rows:
    """Search breadth first from each node in `range(first, last)`, and count degrees by ring.

    `degree_columns` is each node's index among the distinct degrees, and `reachable` the size of
    its component. Returns rows of (layer, node, degree column, count).
    """
    found = []
    seen_from = np.full(len(degree_columns), -1, np.int32)
    queue = np.empty(len(degree_columns) + 1, np.int32)
    tally = np.zeros(n_columns, np.int64)
    for node in range(first, last):
        seen_from[node] = node
        queue[0] = node
        head = 0
        tail = 1
        for layer in range(layers):
            ring = range(head, tail)
            head = tail
            for place in ring:
                member = queue[place]
                tally[degree_columns[member]] += 1
                if layer + 1 < layers and tail < reachable[node]:
                    for edge in range(indptr[member], indptr[member + 1]):
                        other = indices[edge]
                        queue[tail] = other  # kept only if it is new, which needs no branch
                        tail += seen_from[other] != node
                        seen_from[other] = node
            for column in range(n_columns):
                if tally[column]:
                    found.append((layer, node, column, tally[column]))
                    tally[column] = 0
            if head == tail:
                break
    return np.array(found, np.int32)
