import numpy as np
import pytest

from graphs import graph_of, vectors_of
from nearkin import Run
from nearkin_plugins.embedders.line import Line, expanded
from nearkin_plugins.kernels.edge_sampling import proximity


def test_the_second_order_converges_to_each_edges_share_of_its_source():
    edges = [(i, j, 1 + (i + 2 * j) % 4) for i in range(6) for j in range(6)]
    graph = graph_of(edges, directed=True)
    run = Run(np.random.default_rng(0), threads=1)
    nodes, contexts, bias = proximity(
        graph.adjacency, order=2, dim=8, samples=20_000 * 36, negatives=5, rate=0.01, run=run
    )
    shares = graph.adjacency.toarray() / graph.degrees[:, None]
    assert 5 * np.exp(nodes @ contexts.T + bias) == pytest.approx(shares, rel=0.15)


def test_the_first_half_joins_neighbours_and_the_second_those_with_the_same_neighbours():
    blocks = [(a + s, b + s) for s in range(0, 80, 8) for a in range(4) for b in range(4, 8)]
    first, second = np.split(vectors_of(Line(dim=32, epochs=400), graph_of(blocks)), 2, axis=1)
    assert np.linalg.norm([first, second], axis=2) == pytest.approx(np.ones((2, 80)), abs=1e-5)
    assert first[0] @ first[4] > 0.7
    assert second[0] @ second[1] > 0.9 > 0.6 > second[0] @ second[4]


def test_expansion_adds_the_strongest_second_neighbours_of_nodes_with_few():
    adjacency = graph_of([(0, 1, 1), (1, 2, 2), (1, 3, 5)]).adjacency
    added = (expanded(adjacency, 2) - adjacency).toarray()
    assert added[0] == pytest.approx([0, 0, 2 / 8, 5 / 8])
    assert not added[1].any()
