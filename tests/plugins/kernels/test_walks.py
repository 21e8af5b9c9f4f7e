import numpy as np
import pytest
from scipy import sparse

from graphs import graph_of, random_edges
from nearkin_plugins.kernels import walks
from nearkin_plugins.kernels.sampling import Choices, new_dice


def walked(walker, starts, length):
    return walker(np.asarray(starts, np.int64), length, new_dice(np.random.default_rng(0)))


def assert_drawn_by(counts, odds):
    """Each count along the last axis is within five standard deviations of its expectation."""
    chances = odds / np.maximum(odds.sum(axis=-1, keepdims=True), 1e-300)
    expected = counts.sum(axis=-1, keepdims=True) * chances
    assert counts.sum() > 0
    assert not counts[odds == 0].any()
    assert (abs(counts - expected) <= 5 * np.sqrt(expected * (1 - chances)) + 2).all()


@pytest.mark.parametrize("seed", range(20))
def test_an_alias_table_gives_each_column_its_exact_share(seed):
    rng = np.random.default_rng(seed)
    weights = rng.pareto(0.5, 40).round(seed % 3) + (np.arange(40) == 7)
    table = Choices.among(weights)
    shares = np.bincount(table.columns, table.keep, 40) + np.bincount(
        table.aliases, 1 - table.keep, 40
    )
    assert shares / len(table.keep) == pytest.approx(weights / weights.sum(), abs=1e-6)


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize(("p", "q"), [(1, 1), (0.25, 4), (4, 0.25), (0.01, 0.5), (500, 200)])
def test_steps_follow_node2vecs_formula(p, q, directed):
    adjacency = graph_of(random_edges(8, 18), directed=directed).adjacency
    paths = walked(walks.second_order(adjacency, p, q), np.arange(8).repeat(3000), 8)
    triples = np.lib.stride_tricks.sliding_window_view(paths, 3, axis=1).reshape(-1, 3)
    counts, firsts = np.zeros((8, 8, 8)), np.zeros((8, 8))
    np.add.at(counts, tuple(triples[triples[:, 2] >= 0].T), 1)
    np.add.at(firsts, tuple(paths[paths[:, 1] >= 0, :2].T), 1)

    weights = adjacency.toarray().astype(float)
    factors = np.where(np.eye(8), 1 / p, np.where(weights > 0, 1, 1 / q))  # (last, next)
    assert_drawn_by(firsts, weights)
    assert_drawn_by(counts, weights[None, :, :] * factors[:, None, :])


@pytest.mark.parametrize("p", [1, 2])
def test_a_walk_stops_at_a_dead_end(p):
    adjacency = graph_of([(0, 1), (1, 2)], nodes=4, directed=True).adjacency
    paths = walked(walks.second_order(adjacency, p, 1), [0, 2, 3], 4)
    assert paths.tolist() == [[0, 1, 2, -1], [2, -1, -1, -1], [3, -1, -1, -1]]


def test_biased_walks_cross_a_hub_of_100000_neighbours():
    adjacency = graph_of([(0, leaf) for leaf in range(1, 100_001)]).adjacency
    paths = walked(walks.second_order(adjacency, p=1 / 99_999, q=1), np.arange(1, 4001), 3)
    assert (paths[:, 1] == 0).all()
    assert (paths[:, 2] == paths[:, 0]).mean() == pytest.approx(0.5, abs=0.04)


def test_a_change_of_layer_emits_no_node():
    # From node 0, the lower layer leads to node 1 and the upper one to node 2.
    layers = sparse.csr_array(np.eye(3, dtype=np.float32)[[1, 0, 0, 2, 0, 0]])
    up = np.array([1.0, 1, 1, 0, 0, 0])
    paths = walked(walks.multilayer(layers, up, stay=0.3), np.zeros(20_000), 2)
    assert_drawn_by(np.bincount(paths[:, 1]), np.array([0, 1, 0.7]))
