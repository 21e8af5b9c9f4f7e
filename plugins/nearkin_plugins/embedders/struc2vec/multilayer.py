"""The multilayer graph that struc2vec walks.

Every node is in every layer. In layer k, an edge is heavier the more alike its two nodes'
surroundings are, out to k hops. A walk moves along an edge, or to the layer above or below.
"""

import numpy as np
from scipy import sparse

from nearkin import Floats, Rows

_TIE_BREAKS = 3  # how many hops of neighbours' degrees decide the order of equal degrees


def pairs(adjacency: sparse.csr_array, reach: int, rng: np.random.Generator) -> Rows:
    """(pairs, 2): the nodes to compare, which are at most `reach` apart in order of degree.

    Comparing all pairs would take quadratic time. Many nodes share a degree, so their neighbours'
    degrees break the tie, and nodes with the same structure come side by side.
    """
    links = adjacency.astype(bool)
    keys = [np.diff(adjacency.indptr).astype(np.float64)]
    for _ in range(_TIE_BREAKS):
        keys.append(links @ keys[-1])
    order = np.lexsort((rng.random(links.shape[0]), *keys[::-1])).astype(np.int32)
    gaps = range(1, min(reach, len(order)) + 1)
    return np.concatenate([np.column_stack([order[:-gap], order[gap:]]) for gap in gaps])


def graph(pairs: Rows, distances: Floats, nodes: int) -> tuple[sparse.csr_array, Floats]:
    """Edge weights, with a row for each layer and node, and each row's probability of moving up.

    `distances` is (pairs, layers). A pair has no edge in a layer where its distance is not finite.
    """
    source, target = np.concatenate([pairs, pairs[:, ::-1]]).T
    layers = []
    up = []
    for column in distances.T:
        distance = np.tile(column, 2)
        linked = np.isfinite(distance)
        distance = distance[linked]
        rows = source[linked]
        columns = target[linked]
        layers.append(
            sparse.csr_array((_weights(distance, rows, nodes), (rows, columns)), (nodes,) * 2)
        )
        up.append(_up_weights(distance, rows, nodes))
    weights = sparse.vstack(layers, format="csr")
    up_probabilities = np.concatenate(up)
    down_weights = np.arange(len(up_probabilities)) >= nodes  # 1, or 0 in the lowest layer
    up_probabilities /= up_probabilities + down_weights
    has_above = np.append(np.diff(weights.indptr)[nodes:], np.zeros(nodes)) > 0
    return weights, up_probabilities * has_above


def _weights(distance: Floats, rows: Rows, nodes: int) -> Floats:
    """`exp(−distance)`, divided by the largest in its row.

    The division leaves the transition probabilities as they are, and avoids an underflow.
    """
    nearest = np.full(nodes, np.inf)
    np.minimum.at(nearest, rows, distance)
    return np.asarray(np.exp(nearest[rows] - distance), np.float32)


def _up_weights(distance: Floats, rows: Rows, nodes: int) -> Floats:
    """The paper's `log(Γ + e)`, where Γ counts a node's edges that are heavier than the mean.

    A node that is like many others in a layer needs the finer one above.
    """
    weights = np.exp(distance.min(initial=np.inf) - distance)
    strong = rows[weights * len(weights) > weights.sum()]
    return np.asarray(np.log(np.bincount(strong, minlength=nodes) + np.e))
