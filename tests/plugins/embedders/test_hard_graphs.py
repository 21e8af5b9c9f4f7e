"""The graph methods on wrong weights, on separate components, and on hubs."""

import networkx as nx
import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from graphs import edges_of, fitted, graph_of, vectors_of
from nearkin.nodes.edge_tasks import HiddenLinks, pair_scores
from nearkin.plugin.registry import Registry
from nearkin_plugins.kernels import rowwise

NODES = 400
COMMUNITY = np.arange(NODES) % 4
WALKS = {"walks": 4, "length": 40}
OPTIONS = {
    "deepwalk": WALKS,
    "grarep": {},
    "laplacian": {},
    "line": {},
    "node2vec": WALKS | {"q": 2},
    "sdne": {"hidden": 32, "epochs": 15, "rate": 0.01},
}


def method(name, dim=32):
    return Registry().embedders[name].configure(OPTIONS[name] | {"dim": dim})


def communities(share_across):
    """Rows of source, target and the weight 1."""
    rng = np.random.default_rng(0)
    source = rng.integers(NODES, size=8 * NODES)
    anywhere = rng.integers(NODES, size=len(source))
    within = anywhere - COMMUNITY[anywhere] + COMMUNITY[source]
    target = np.where(rng.random(len(source)) < share_across, anywhere, within)
    return np.column_stack([source, target, np.ones(len(source))])


def accuracy(name, edges):
    known, unknown = np.split(vectors_of(method(name), graph_of(edges)), 2)
    known_labels, unknown_labels = np.split(COMMUNITY, 2)
    return LogisticRegression().fit(known, known_labels).score(unknown, unknown_labels)


@pytest.mark.parametrize("heavy_edges", [1, 100])
@pytest.mark.parametrize("name", OPTIONS)
def test_huge_weights_do_not_hide_the_communities(name, heavy_edges):
    edges = communities(share_across=0.1)
    edges[:heavy_edges, 2] = 1e6
    assert accuracy(name, edges) > 0.95


@pytest.mark.parametrize("name", OPTIONS)
def test_communities_that_are_not_connected_are_told_apart(name):
    assert accuracy(name, communities(share_across=0)) > 0.95


@pytest.mark.parametrize("name", ["line", "deepwalk"])
def test_hidden_links_of_a_graph_of_hubs_are_found_better_than_by_chance(name):
    edges = edges_of(list(nx.barabasi_albert_graph(2000, 8, seed=0).edges))
    hidden = HiddenLinks.at_random(edges, directed=False, share=0.2, seed=0)
    embedding = fitted(method(name, dim=128), hidden.graph)
    scores = pair_scores(embedding, hidden.graph, hidden.source, hidden.target)
    assert roc_auc_score(hidden.is_edge, scores) > 0.55


def test_strong_edges_that_every_node_has_are_no_outliers():
    similarities = np.full((200, 200), 1e-4, np.float32)
    similarities[np.arange(200), np.arange(200) ^ 1] = 1
    capped = rowwise.cap_outliers(sparse.csr_array(similarities))
    assert np.array_equal(capped.toarray(), similarities)
