from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import nearkin
from logs import START, log_of, planted, rows_of
from nearkin import Candidates, Checkpoint, Graph, Ranks, Run
from nearkin.training.fitting import fit
from nearkin.training.holdout import hold_out
from nearkin_plugins.embedders.spectral import Spectral
from nearkin_plugins.embedders.spectral.filter import Filter
from nearkin_plugins.embedders.spectral.graph_stats import GraphStats
from nearkin_plugins.embedders.spectral.spectrum import Normalisation, Spectra
from nearkin_plugins.embedders.spectral.trial import Trial
from nearkin_plugins.linear.svd import right_singular


def spectrum_of(graph, neighbours):
    spectra = Spectra(GraphStats.of(graph, Ranks()), neighbours, seed=0, run=Run(threads=2))
    return spectra.of(Normalisation(), 4)


def test_scores_follow_the_dense_formula():
    graph = Graph.of(planted(users=80, items=40, events=8))
    options = {"user_damping": 0.5, "item_damping": 0.25, "cut": 5, "sharpness": 2, "dim": 12}
    options |= {"sparse_weight": 3, "leverage": 0.5, "popularity": -0.1, "repeat": 0.2}
    embedding = fit(Spectral(**options), graph, Run())

    r = graph.matrix.toarray()
    d = r.sum(axis=0)
    n = r * r.sum(axis=1, keepdims=True) ** -0.5 * d**-0.25
    _, s, vt = np.linalg.svd(n)
    e, v = s[:12] ** 2, vt[:12].T
    f = e**2 / (e**2 + e[4] ** 2)
    gram = n.T @ n * (1 - np.eye(40))
    scores = r * d**-0.25 @ (v * f @ v.T + 3 / e[1] * gram + 0.2 * np.eye(40))
    scores *= d ** (0.25 - 0.1) / (1 - v**2 @ f) ** 0.5
    np.testing.assert_allclose(embedding.scores(graph, np.arange(80)), scores, atol=1e-4)


def test_the_sparse_term_keeps_each_items_strongest_entries():
    spectrum = spectrum_of(Graph.of(planted()), 7)
    dense = (spectrum.matrix.T @ spectrum.matrix).toarray() / spectrum.energies[1]
    np.fill_diagonal(dense, 0)
    np.testing.assert_allclose(
        spectrum.gram.sum(axis=1), np.sort(dense)[:, -7:].sum(axis=1), rtol=1e-5
    )


@pytest.mark.parametrize("shape", [(900, 600), (600, 900)])
def test_the_randomized_svd_finds_the_leading_singular_values(shape):
    rng = np.random.default_rng(0)
    matrix = sparse.random_array(shape, density=0.02, rng=rng).tocsr()
    values, vectors = right_singular(matrix, 10, Run())
    np.testing.assert_allclose(values, np.linalg.svd(matrix.toarray())[1][:10], rtol=0.03)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(10), atol=1e-3)


def test_a_trial_scores_candidates_as_the_finished_model_does():
    validation = hold_out(planted(timed=True)).tuning
    spectrum = spectrum_of(validation.graph, 30)
    filter = Filter(dim=4, cut=2, repeat=0.3, history_days=9, trend=0.5, popularity=0.1)
    embedding = filter.embed(spectrum, validation.graph)
    candidates = Candidates.of(validation, embedding)
    expected = candidates.scores(embedding, validation)
    np.testing.assert_allclose(
        Trial(spectrum, candidates, validation.graph).scores(filter), expected, atol=1e-4
    )


def test_the_order_of_the_rows_changes_no_list():
    rng = np.random.default_rng(0)
    rows = [(u, i, rng.random() + 0.1, t) for u, i, _, t in 2 * rows_of(planted(timed=True))]
    shuffled = [rows[place] for place in rng.permutation(len(rows))]
    one, other = (nearkin.train(log_of(*r), "spectral", threads=1) for r in (rows, shuffled))
    assert one.manifest.data.fingerprint == other.manifest.data.fingerprint
    assert all(one.recommend(f"u{n}") == other.recommend(f"u{n}") for n in range(50))


def test_it_finds_a_trend_by_itself_and_leaves_set_options_alone():
    rng = np.random.default_rng(0)
    # Each item sells for some weeks around a day of its own.
    seasonal = [
        (user, item, 1, START + 86_400 * (int(item[1:]) // 6 * 7 % 20 * 4 + rng.normal() * 15))
        for user, item, _ in rows_of(planted(users=600, items=240))
    ]
    tuned, blind = (
        nearkin.train(log_of(*seasonal), "spectral", dim=8, trend=trend, threads=1).manifest
        for trend in (None, 0)
    )
    assert (tuned.options["trend"] > 0, blind.options["trend"]) == (True, 0)
    assert tuned.metrics.model["ndcg@20"] > 1.1 * blind.metrics.model["ndcg@20"]


def test_a_second_run_takes_up_the_tuning_of_the_first(tmp_path):
    validation, stages = hold_out(planted()).tuning, []
    run = Run(validation=validation, checkpoint=Checkpoint(tmp_path / "fit.npz"))
    first = fit(Spectral(), validation.graph, run)
    second = fit(Spectral(), validation.graph, replace(run, progress=stages.append))
    assert (stages, second.options) == (["resuming spectral after its tuning"], first.options)
    assert validation(second) == pytest.approx(validation(first), abs=1e-3)
