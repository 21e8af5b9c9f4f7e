"""struc2vec's distances, by dynamic time warping (DTW) of two nodes' rings' sorted degrees.

A node's k-th ring is the set of nodes that are k hops away from it.
"""

import numpy as np

from nearkin import Floats, Rows, Run
from nearkin_plugins.embedders.struc2vec.rings import Rings
from nearkin_plugins.kernels.compiling import inlined, kernel
from nearkin_plugins.kernels.threads import in_threads

_BLOCK_PAIRS = 1024  # pairs of nodes in one job of a thread


def by_layer(rings: Rings, pairs: Rows, compress: bool, run: Run) -> Floats:
    """(pairs, layers): the cumulative distance, infinite once either node has no more rings."""
    counts = rings.counts
    # An isolated node's degree counts as a half, since the cost divides by it.
    degrees = np.maximum(rings.degrees, 0.5)[counts.indices]
    runs = counts.indptr.astype(np.int64), degrees, counts.data.astype(np.float64)

    def compare(first: int) -> Floats:
        return _compare(*runs, rings.nodes, pairs[first : first + _BLOCK_PAIRS], compress)

    firsts = range(0, max(len(pairs), 1), _BLOCK_PAIRS)
    blocks = []
    for block in in_threads(compare, firsts, run.threads):
        blocks.append(block)
        run.progress("comparing rings", len(blocks), len(firsts))
    return np.concatenate(blocks).cumsum(axis=1)


@kernel
def _compare(
    starts: Rows, degrees: Floats, counts: Floats, nodes: int, pairs: Rows, compress: bool
) -> Floats:
    """(pairs, layers): the DTW distance of each pair's rings. The first three are CSR arrays."""
    distances = np.full((len(pairs), (len(starts) - 1) // nodes), np.inf)
    for pair in range(len(pairs)):
        for layer in range(distances.shape[1]):
            one = layer * nodes + pairs[pair, 0]
            other = layer * nodes + pairs[pair, 1]
            a = _ring(degrees, counts, starts[one], starts[one + 1], compress)
            b = _ring(degrees, counts, starts[other], starts[other + 1], compress)
            if len(a) == 0 or len(b) == 0:
                break
            distances[pair, layer] = warped_distance(a, b)
    return distances


@kernel
def _ring(degrees: Floats, counts: Floats, start: int, end: int, compress: bool) -> Floats:
    """Rows of (degree, how many in a run). Without `compress` each run is of one."""
    size = 0
    for run in range(start, end):
        size += 1 if compress else int(counts[run])
    ring = np.empty((size, 2))
    place = 0
    for run in range(start, end):
        for _ in range(1 if compress else int(counts[run])):
            ring[place, 0] = degrees[run]
            ring[place, 1] = counts[run] if compress else 1.0
            place += 1
    return ring


@kernel
def warped_distance(a: Floats, b: Floats) -> float:
    """Exact DTW, which skips the cells that already cost more than a known path.

    Both sequences are sorted, so the greedy path is a good one, and only a band remains.
    """
    bound = _greedy_distance(a, b) * (1 + 1e-9)
    above = np.full(len(b), np.inf)  # the row before, live from `first` to `last`
    first = 0
    last = 0
    for i in range(len(a)):
        left = np.inf
        corner = 0.0 if i == 0 else np.inf
        start = first
        end = last
        first = -1
        for j in range(start, len(b)):
            upper = above[j] if j <= end else np.inf
            left = _cost(a, i, b, j) + min(min(upper, corner), left)
            above[j] = left
            corner = upper
            if left <= bound:
                first = j if first < 0 else first
                last = j
            elif j > end:
                break
    return float(above[-1])


@inlined
def _greedy_distance(a: Floats, b: Floats) -> float:
    """The cost of the path that always takes the cheapest next cell: an upper bound of DTW."""
    i = 0
    j = 0
    total = _cost(a, 0, b, 0)
    while i + 1 < len(a) or j + 1 < len(b):
        down = _cost(a, i + 1, b, j) if i + 1 < len(a) else np.inf
        right = _cost(a, i, b, j + 1) if j + 1 < len(b) else np.inf
        both = _cost(a, i + 1, b, j + 1) if max(down, right) < np.inf else np.inf
        least = min(down, right, both)
        i = i + (least in (both, down))
        j = j + (least == both or least != down)
        total += least
    return total


@inlined
def _cost(a: Floats, i: int, b: Floats, j: int) -> float:
    """The paper's cost of matching two runs: their degrees' ratio minus 1, times the longer."""
    return float((max(a[i, 0], b[j, 0]) / min(a[i, 0], b[j, 0]) - 1) * max(a[i, 1], b[j, 1]))
