"""What holds for each of the seven methods for plain graphs."""

import subprocess
import sys

import numpy as np
import pytest

from graphs import community_edges, fitted, graph_of, random_edges, vectors_of
from logs import planted
from nearkin import Graph, InputError, Run
from nearkin.plugin.registry import Registry
from nearkin.training.fitting import fit
from nearkin.training.holdout import hold_out

WALKS = {"walks": 5, "length": 30, "window": 4}
VARIANTS = {
    "deepwalk": WALKS,
    "deepwalk, hierarchical": WALKS | {"negatives": 0},
    "grarep": {"steps": 2},
    "laplacian": {},
    "line": {},
    "line, first order": {"order": "first"},
    "line, expanded": {"order": "second", "expand": 20},
    "node2vec": WALKS | {"p": 0.5, "q": 2},
    "sdne": {"hidden": 16, "epochs": 6, "rate": 0.02},
    "struc2vec": WALKS,
}
AWKWARD = {
    "isolated nodes": graph_of(random_edges(10, 20), nodes=14),
    "dead ends": graph_of([(node, node + 1) for node in range(9)], directed=True),
    "loops and repeats": graph_of([(0, 0), (0, 1), (0, 1), (1, 0), (2, 1), (3, 2), (4, 4)]),
    "a hub": graph_of([(0, leaf) for leaf in range(1, 300)]),
    "extreme weights": graph_of([(0, 1, 1e30), (1, 2, 1e-30), (2, 3, 1), (3, 4, 1e30)]),
}
EMBEDDERS = Registry().embedders


def method(variant, **options):
    return EMBEDDERS[variant.split(",")[0]].configure(VARIANTS[variant] | options)


@pytest.mark.parametrize("shape", AWKWARD)
@pytest.mark.parametrize("variant", VARIANTS)
def test_an_awkward_graph_gives_finite_vectors_of_the_width_asked_for(variant, shape):
    vectors = vectors_of(method(variant, dim=3), AWKWARD[shape])
    assert vectors.shape == (AWKWARD[shape].n_nodes, 3)
    assert np.isfinite(vectors).all()


@pytest.mark.parametrize("edge", [(0, 1), (0, 0)])
@pytest.mark.parametrize("variant", VARIANTS)
def test_a_graph_of_one_edge_gives_vectors_or_the_reason_why_not(variant, edge):
    graph = graph_of([edge])
    if variant in ("laplacian", "grarep"):
        with pytest.raises(InputError, match=r"at most \d dimensions"):
            vectors_of(method(variant, dim=16), graph)
    else:
        assert vectors_of(method(variant, dim=16), graph).shape == (graph.n_nodes, 16)


@pytest.mark.parametrize("variant", VARIANTS)
def test_one_seed_and_one_thread_give_the_same_vectors(variant):
    graph = graph_of(random_edges(40, 150))
    first, second = (vectors_of(method(variant, dim=6), graph, seed=3) for _ in range(2))
    assert np.array_equal(first, second)


@pytest.mark.parametrize("variant", [v for v in VARIANTS if v != "struc2vec"])
def test_a_nodes_nearest_neighbour_is_of_its_community(variant):
    graph = graph_of(community_edges())
    vectors = fit(method(variant, dim=8), graph, Run(threads=2)).node_vectors(graph)
    apart = np.linalg.norm(vectors[:, None] - vectors, axis=2) + 1e9 * np.eye(120)
    assert (apart.argmin(axis=1) % 3 == np.arange(120) % 3).mean() > 0.9


@pytest.mark.parametrize("name", ["deepwalk", "grarep", "laplacian", "line", "node2vec", "sdne"])
def test_recommendations_beat_popularity(name):
    validation = hold_out(planted()).tuning
    graph = validation.graph
    popularity = validation.ndcg(lambda users: np.tile(graph.popularity, (len(users), 1)))
    options = {"dim": None} if name == "laplacian" else {"dim": 16}
    options |= {"epochs": None} if name == "sdne" else {}
    embedding = fitted(method(name, **options), graph, validation=validation)
    assert validation(embedding) > 2 * popularity


@pytest.mark.parametrize("variant", ["deepwalk, hierarchical", "line, first order"])
def test_a_variant_without_context_vectors_refuses_to_recommend(variant):
    with pytest.raises(InputError, match="no context vectors"):
        fitted(method(variant), Graph.of(planted()))


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_job_too_large_for_the_memory_is_refused_with_the_option_that_helps(variant):
    with pytest.raises(InputError, match=r"GiB of memory.* dim"):
        fitted(method(variant, dim=10**12), AWKWARD["a hub"])


def test_listing_the_methods_loads_no_heavy_library():
    names = sorted({variant.split(",")[0] for variant in VARIANTS})
    code = (
        "import sys\n"
        + "".join(f"import nearkin_plugins.embedders.{name}\n" for name in names)
        + "print({'numba', 'torch', 'sklearn', 'scipy.sparse.linalg'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
