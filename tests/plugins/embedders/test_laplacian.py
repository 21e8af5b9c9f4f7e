import numpy as np
import pytest
from scipy import linalg

from graphs import community_edges, fitted, graph_of, random_edges, vectors_of
from logs import planted
from nearkin import Graph
from nearkin_plugins.embedders.laplacian import Laplacian

TWIN = random_edges(60, 200, seed=1)
GRAPHS = {
    "connected": graph_of(random_edges(200, 900)),
    "two equal components": graph_of(np.vstack([TWIN, TWIN + np.array([60, 60, 0])]), nodes=123),
    "bipartite": Graph.of(planted(100, 60, events=6)),
    "a ring": graph_of([(node, (node + 1) % 300) for node in range(300)]),
    "a star": graph_of([(0, leaf) for leaf in range(1, 200)]),
}


@pytest.mark.parametrize("shape", GRAPHS)
def test_the_vectors_are_the_smallest_solutions_that_are_not_constant(shape):
    graph = GRAPHS[shape]
    linked = graph.degrees > 0
    weights = graph.adjacency.toarray()[linked][:, linked].astype(float)
    degrees = np.diag(weights.sum(axis=1))
    values = linalg.eigh(degrees - weights, degrees, eigvals_only=True)
    smallest = values[1:11]

    vectors = vectors_of(Laplacian(dim=10), graph)
    y = vectors[linked] / np.sqrt(weights.sum())
    assert degrees.sum(axis=0) @ y == pytest.approx(np.zeros(10), abs=1e-2)
    assert y.T @ degrees @ y == pytest.approx(np.eye(10), abs=1e-4)
    assert (degrees - weights) @ y == pytest.approx(degrees @ y * smallest, abs=1e-3)
    assert not vectors[~linked].any()


def test_with_every_dimension_the_scores_rebuild_the_graph():
    graph = Graph.of(planted(20, 12, events=5))
    scores = fitted(Laplacian(), graph).scores(graph, np.arange(20))
    assert scores == pytest.approx(graph.matrix.toarray() / 5 * graph.n_nodes, abs=1e-3)


def test_directions_are_ignored():
    edges = random_edges(30, 100)
    directed, plain = (
        vectors_of(Laplacian(dim=4), graph_of(edges, directed=d)) for d in (True, False)
    )
    assert directed == pytest.approx(plain, abs=1e-3)


def test_with_every_dimension_the_scores_rebuild_a_graph_of_several_components():
    graph = graph_of([(0, 1), (1, 2), (2, 3), (3, 0), (4, 5), (5, 6), (6, 4)])
    scores = fitted(Laplacian(), graph).scores(graph, np.arange(7))
    assert scores == pytest.approx(graph.matrix.toarray() / 2 * 7, abs=1e-3)


def test_many_small_components_leave_the_large_one_most_dimensions():
    crumbs = [(node, node + 1) for node in range(120, 220, 2)]
    vectors = vectors_of(Laplacian(dim=8), graph_of(np.vstack([community_edges(), crumbs])))
    varies_within = vectors[:120].std(axis=0) > 1e-3
    assert varies_within.sum() == 7
