import numpy as np
import pytest
from scipy.sparse.csgraph import shortest_path

from graphs import barbell_edges, graph_of, random_edges, vectors_of
from nearkin import Run
from nearkin_plugins.embedders.deepwalk import DeepWalk
from nearkin_plugins.embedders.struc2vec import Struc2Vec, distances, multilayer, rings


def plain_dtw(a, b):
    table = np.full((len(a) + 1, len(b) + 1), np.inf)
    table[0, 0] = 0
    for i, (x, run_x) in enumerate(a):
        for j, (y, run_y) in enumerate(b):
            cost = (max(x, y) / min(x, y) - 1) * max(run_x, run_y)
            table[i + 1, j + 1] = cost + min(table[i, j], table[i + 1, j], table[i, j + 1])
    return table[-1, -1]


def runs(degrees, compress=True):
    pairs = np.unique_counts(degrees) if compress else (np.sort(degrees), np.ones(len(degrees)))
    return np.column_stack(pairs).astype(float)


def test_the_pruned_dtw_equals_the_full_table():
    rng = np.random.default_rng(0)
    for trial in range(300):
        a, b = (runs(rng.zipf(1.5, rng.integers(1, 40)), trial % 2) for _ in range(2))
        assert distances.warped_distance(a, b) == pytest.approx(plain_dtw(a, b))


@pytest.mark.parametrize(("compress", "layers"), [(True, 0), (False, 0), (True, 2)])
def test_distances_add_up_the_dtw_of_each_ring(compress, layers):
    adjacency = graph_of(random_edges(16, 20), nodes=17).adjacency
    hops, degrees = shortest_path(adjacency, unweighted=True), np.diff(adjacency.indptr).clip(0.5)
    pairs = multilayer.pairs(adjacency, 17, np.random.default_rng(0))
    found = distances.by_layer(rings.around(adjacency, layers, Run()), pairs, compress, Run())

    assert len({frozenset(pair) for pair in pairs.tolist()}) == len(pairs) == 17 * 16 / 2
    assert found.shape[1] == (layers or hops[np.isfinite(hops)].max() + 1)
    for pair, row in zip(pairs, found, strict=True):
        both = [[runs(degrees[hops[n] == k], compress) for n in pair] for k in range(len(row))]
        plain = [plain_dtw(a, b) if len(a) and len(b) else np.inf for a, b in both]
        assert row == pytest.approx(np.cumsum(plain))


def test_layers_weigh_by_distance_and_send_common_nodes_upward():
    pairs, far = np.array([[0, 1], [0, 2], [1, 2]]), 5000  # exp(-far) underflows
    apart = np.array([[0, far, far], [1, far + 2, np.inf], [3, far + 9, np.inf]])
    weights, up = multilayer.graph(pairs, apart, 3)
    assert weights.toarray()[[0, 3]] == pytest.approx(
        np.array([[0, 1, np.exp(-1)], [0, 1, np.exp(-2)]])
    )
    rise = np.log(1 + np.e) / (np.log(1 + np.e) + 1)
    assert up == pytest.approx([1, 1, 1, rise, rise, 0, 0, 0, 0])


def mirrors_found(method):
    """The share of the barbell's path nodes whose nearest node is their mirror image."""
    vectors = vectors_of(method, graph_of(barbell_edges()))
    apart = np.linalg.norm(vectors[:, None] - vectors, axis=2) + 1e9 * np.eye(30)
    return np.mean([apart[node].argmin() == 29 - node for node in range(10, 20)])


@pytest.mark.parametrize(
    "options", [{"layers": 6}, {"layers": 0, "compress": False, "all_pairs": True}]
)
def test_struc2vec_puts_the_mirrored_nodes_of_a_barbell_together(options):
    assert mirrors_found(Struc2Vec(dim=8, walks=20, window=5, **options)) == 1


def test_deepwalk_does_not():
    assert mirrors_found(DeepWalk(dim=8, walks=20, window=5)) <= 0.2
