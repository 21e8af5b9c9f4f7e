"""The graph that struc2vec walks: in layer k, nodes are linked by how alike they are to ring k."""

import numpy as np
from scipy import sparse

from nearkin import Floats, Rows

_TIE_BREAKS = 3  # hops


def pairs(adjacency: sparse.csr_array, reach: int, rng: np.random.Generator) -> Rows:
    """(pairs, 2): the nodes at most `reach` apart in order of degree.

    Many nodes share a degree. Their neighbours' degrees break the tie, so that twins do meet.
    """
    links = adjacency.astype(bool)
    keys = [np.diff(adjacency.indptr).astype(np.float64)]
    for _ in range(_TIE_BREAKS):
        keys.append(links @ keys[-1])
    order = np.lexsort((rng.random(links.shape[0]), *keys[::-1])).astype(np.int32)
    gaps = range(1, min(reach, len(order)) + 1)
    return np.concatenate([np.column_stack([order[:-gap], order[gap:]]) for gap in gaps])


def graph(pairs: Rows, distances: Floats, nodes: int) -> tuple[sparse.csr_array, Floats]:
    """Edge weights, with a row for each layer and node, and each row's chance of moving up."""
    source, target = np.concatenate([pairs, pairs[:, ::-1]]).T
    layers = []
    up = []
    for column in distances.T:
        apart = np.tile(column, 2)
        linked = np.isfinite(apart)
        apart = apart[linked]
        rows = source[linked]
        columns = target[linked]
        layers.append(
            sparse.csr_array((_weights(apart, rows, nodes), (rows, columns)), (nodes,) * 2)
        )
        up.append(_up_weights(apart, rows, nodes))
    weights = sparse.vstack(layers, format="csr")
    chances = np.concatenate(up)
    chances /= chances + (np.arange(len(chances)) >= nodes)  # down weighs 1, where there is a down
    has_above = np.append(np.diff(weights.indptr)[nodes:], np.zeros(nodes)) > 0
    return weights, chances * has_above


def _weights(apart: Floats, rows: Rows, nodes: int) -> Floats:
    """`exp(−f)`, over the largest in its row: that changes no chance, and spares an underflow."""
    nearest = np.full(nodes, np.inf)
    np.minimum.at(nearest, rows, apart)
    return np.asarray(np.exp(nearest[rows] - apart), np.float32)


def _up_weights(apart: Floats, rows: Rows, nodes: int) -> Floats:
    """`log(Γ + e)`: a node that is like many others in a layer needs the finer one above."""
    weights = np.exp(apart.min(initial=np.inf) - apart)
    strong = rows[weights * len(weights) > weights.sum()]
    return np.asarray(np.log(np.bincount(strong, minlength=nodes) + np.e))
