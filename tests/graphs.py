"""Made-up plain graphs for the tests. Ids are padded numbers, so node i is row i."""

import numpy as np

from nearkin import Graph, Interactions, Run, Vocabulary
from nearkin.training.fitting import fit


def edges_of(edges, nodes=None):
    """A log of (source, target) or (source, target, weight). Nodes in no edge are isolated."""
    source, target, *weight = np.array(edges).T
    count = nodes or int(max(source.max(), target.max())) + 1
    ids, _ = Vocabulary.encode([f"{node:06}" for node in range(count)])
    weights = np.asarray(weight[0] if weight else np.ones(len(source)), np.float32)
    return Interactions(ids, ids, source.astype(np.int32), target.astype(np.int32), weights)


def graph_of(edges, nodes=None, *, directed=False):
    return Graph.plain(edges_of(edges, nodes), directed=directed)


def random_edges(nodes, count, seed=0):
    """Weighted edges, with loops and repeats."""
    rng = np.random.default_rng(seed)
    return np.column_stack([rng.integers(nodes, size=(count, 2)), rng.uniform(0.5, 4, count)])


def community_edges(nodes=120, groups=3, seed=0):
    """Nodes link mostly within their group, which is their number % `groups`."""
    source, target = np.triu_indices(nodes, 1)
    chance = np.where(source % groups == target % groups, 0.3, 0.01)
    return np.column_stack([source, target])[
        np.random.default_rng(seed).random(len(chance)) < chance
    ]


def barbell_edges(clique=10, path=10):
    """Two cliques joined by a path. Node i mirrors the i-th from the end."""
    last = 2 * clique + path - 1
    left = np.column_stack(np.triu_indices(clique, 1))
    bridge = [(node, node + 1) for node in range(clique - 1, clique + path)]
    return np.vstack([left, bridge, last - left])


def fitted(method, graph, seed=0, **run):
    return fit(method, graph, Run(np.random.default_rng(seed), threads=1, **run))


def vectors_of(method, graph, seed=0):
    return fitted(method, graph, seed).node_vectors(graph)
