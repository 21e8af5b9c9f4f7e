import numpy as np
import pytest
from sklearn import metrics as sklearn

from nearkin.evaluation import metrics
from nearkin.evaluation.link_prediction import link_figures


def test_a_worked_example():
    # One user has hits at ranks 2 and 4 of 3 relevant items; the other has none of 1.
    hits = np.array([[0, 1, 0, 1, 1], [0, 0, 0, 0, 1]], bool)
    figures = metrics.means(metrics.per_user(hits, np.array([3, 1]), k=4))
    ndcg = (1 / np.log2(3) + 1 / np.log2(5)) / (1 + 1 / np.log2(3) + 1 / 2)
    assert figures == pytest.approx(
        {
            "precision": 1 / 4,
            "recall": 1 / 3,
            "f1": 2 / 7,
            "ndcg": ndcg / 2,
            "map": 1 / 6,
            "mrr": 1 / 4,
            "hit_rate": 1 / 2,
        }
    )


def test_ndcg_and_map_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    relevant, scores = rng.random((40, 30)) < 0.3, rng.random((40, 30))
    hits = np.take_along_axis(relevant, np.argsort(-scores), axis=1)
    at_5, at_30 = (metrics.means(metrics.per_user(hits, relevant.sum(axis=1), k)) for k in (5, 30))
    assert at_5["ndcg"] == pytest.approx(sklearn.ndcg_score(relevant, scores, k=5))
    assert at_30["map"] == pytest.approx(
        sklearn.label_ranking_average_precision_score(relevant, scores)
    )


def test_link_figures_agree_with_scikit_learn_where_scores_tie():
    rng = np.random.default_rng(0)
    is_edge = rng.random(500) < 0.4
    scores = (rng.normal(size=500) + is_edge).round()
    figures = link_figures(scores, is_edge, seed=0)
    assert figures.metrics["auc_roc"] == pytest.approx(sklearn.roc_auc_score(is_edge, scores))
    assert figures.metrics["auc_pr"] == pytest.approx(
        sklearn.average_precision_score(is_edge, scores)
    )
    low, high = figures.intervals["auc_roc"]
    assert low < figures.metrics["auc_roc"] < high < low + 0.12
