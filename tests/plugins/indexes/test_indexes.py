import multiprocessing

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import nearkin
from logs import planted
from nearkin import Run
from nearkin.plugin.registry import Registry
from nearkin.training import indexing
from nearkin_plugins.indexes.exact import Exact
from nearkin_plugins.indexes.hnsw import Hnsw
from nearkin_plugins.indexes.ivfpq import IvfPq
from nearkin_plugins.indexes.pq import Pq

every_index = pytest.mark.parametrize(
    "index", [Exact(), Hnsw(), IvfPq(), Pq()], ids=lambda i: i.name
)


def clustered(size, dim, seed=0):
    """Vectors around 30 directions, of very unequal lengths, as item vectors are."""
    rng = np.random.default_rng(seed)
    centres = np.random.default_rng(99).normal(size=(30, dim))
    vectors = centres[rng.integers(30, size=size)] + 0.4 * rng.normal(size=(size, dim))
    return (vectors * rng.lognormal(0, 0.4, (size, 1))).astype(np.float32)


@pytest.mark.parametrize("k", [1, 10, 2000])
@pytest.mark.parametrize("n_queries", [1, 300])
def test_the_exact_index_equals_brute_force(k, n_queries):
    vectors, queries = clustered(20_000, 9), clustered(n_queries, 9, seed=1)
    scores, rows = Exact().build(vectors, Run()).search(queries, k)
    truth = queries @ vectors.T
    np.testing.assert_allclose(scores, -np.sort(-truth)[:, :k], rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(np.take_along_axis(truth, rows, 1), scores, rtol=1e-4, atol=1e-4)
    assert all(len(set(found)) == k for found in rows.tolist())


def test_the_exact_index_finds_short_vectors_when_every_score_is_negative():
    vectors = np.abs(clustered(10_000, 4))
    _, rows = Exact().build(vectors, Run()).search(-np.ones((1, 4), np.float32), 5)
    assert rows[0].tolist() == np.argsort(vectors.sum(axis=1))[:5].tolist()


@pytest.mark.parametrize("index", [Hnsw(), IvfPq()], ids=lambda index: index.name)
def test_an_approximate_index_finds_nearly_all_of_the_top_10_with_true_scores(index):
    vectors, queries = clustered(6000, 17), clustered(100, 17, seed=1)
    scores, rows = index.build(vectors, Run()).search(queries, 10)
    truth = queries @ vectors.T
    found = np.take_along_axis(truth, rows, 1)
    assert (found >= np.sort(truth)[:, [-10]]).mean() > 0.97
    np.testing.assert_allclose(scores, found, rtol=1e-3)
    assert (np.diff(scores) <= 0).all()


@every_index
def test_an_index_answers_the_same_from_its_files(index, tmp_path):
    built, queries = index.build(clustered(2000, 8), Run()), clustered(20, 8, seed=1)
    built.save(tmp_path)
    np.testing.assert_equal(index.load(tmp_path).search(queries, 7), built.search(queries, 7))


@every_index
@pytest.mark.parametrize(("size", "dim"), [(5, 1), (3, 5), (20, 2)])
def test_a_tiny_catalogue_is_indexed_quietly_and_short_results_are_padded(index, size, dim, capfd):
    _, rows = index.build(clustered(size, dim), Run()).search(clustered(1, dim, seed=1), 600)
    found = rows[rows >= 0].tolist()
    assert len(set(found) & set(range(size))) == len(found) >= size - (not index.exact)
    assert (rows[0, size:] == -1).all()
    assert capfd.readouterr().err == ""


@pytest.fixture(scope="module")
def log():
    return planted(users=400, items=900, events=30)


@pytest.mark.parametrize("name", ["hnsw", "ivfpq", "pq"])
def test_a_model_with_an_approximate_index_gives_full_lists_close_to_the_exact_ones(log, name):
    exact, close = (nearkin.train(log, "spectral", index=i, dim=16) for i in ("exact", name))
    shared = [
        len(set(exact.recommend(user).items) & set(close.recommend(user).items))
        for user in list(log.users)[:100]
    ]
    assert np.mean(shared) > 9.7
    assert close.manifest.index == name
    assert close.manifest.index_recall > 0.99
    assert len(close.recommend("u0", k=700)) == 700


@pytest.mark.parametrize("dim", [17, 130, 301])
def test_codes_alone_put_the_top_10_among_the_candidates(dim):
    vectors, queries = clustered(3000, dim), clustered(100, dim, seed=1)
    _, rows = Pq().build(vectors, Run()).search(queries, 60)
    truth = queries @ vectors.T
    found = np.take_along_axis(truth, rows, 1) >= np.sort(truth)[:, [-10]]
    assert found.sum(axis=1).mean() > 9.9


def test_an_approximate_index_is_the_default_only_where_it_saves_work(log, monkeypatch):
    def chosen():
        return nearkin.train(log, "spectral", dim=8).manifest.index

    assert [index.name for index in Registry().indexes if index.default_candidate] == ["pq"]
    assert chosen() == "exact"
    monkeypatch.setattr(indexing, "QUICK_SCAN", 100)
    assert chosen() == "exact"  # too few items for its candidates to be cheaper
    monkeypatch.setattr(indexing, "_SCANS_A_CANDIDATE", 1)
    assert chosen() == "pq"
    monkeypatch.setattr(indexing, "FAIR_RECALL", 1.1)
    assert chosen() == "exact"


@every_index
def test_a_child_that_was_forked_after_a_search_can_search(index):
    vectors, queries = clustered(2000, 8), clustered(200, 8, seed=1)
    with threadpool_limits(2, "openmp"):
        searcher = index.build(vectors, Run())
        rows = searcher.search(queries, 10)[1]
        child = multiprocessing.get_context("fork").Process(
            target=lambda: np.testing.assert_equal(searcher.search(queries, 10)[1], rows)
        )
        child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0
