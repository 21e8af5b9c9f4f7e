"""`--ranker` and `--no-ranker`, with any method."""

import json
from pathlib import Path

import pytest

import nearkin
from logs import routes, write_csv

EXAMPLE = Path(__file__).parents[3] / "examples" / "nearkin-svd" / "nearkin_svd.py"
METHODS = {
    "als": ("--method", "als", "--set", "dim=8"),
    "svd": ("--plugin", EXAMPLE, "--method", "svd"),
}


@pytest.fixture
def train(run, tmp_path):
    """On a log whose order tells what comes next. It gives the output and the stored model."""
    write_csv(routes(), tmp_path / "routes.csv")

    def train(*flags):
        printed = run("train", "routes.csv", "--threads", 1, "--force", *flags)
        return printed, nearkin.load("nearkin-store")

    return train


@pytest.mark.parametrize("method", METHODS)
def test_one_flag_makes_any_method_the_centre_of_a_pipeline(train, method):
    alone = train(*METHODS[method])[1]
    assert alone.trained.ranker is None
    assert (alone.trained.plan.method, alone.trained.plan.ranker) == (method, None)
    assert not alone.manifest.recalls

    printed, ranked = train(*METHODS[method], "--ranker")
    assert ", with a ranker" in printed
    assert ranked.manifest.metrics.lead > 1.2 * alone.manifest.metrics.lead
    assert set(ranked.recommend(history=["i200", "i50"], k=2).items) < {"i51", "i52", "i53"}

    plan = ranked.trained.plan
    assert (plan.method, plan.options) == (method, ranked.manifest.options)
    features = ranked.trained.ranker.features.features
    assert plan.ranker.features == tuple(features)
    assert "method-score" in [feature.kind for feature in features.values()]


def test_the_report_gives_each_retrievers_recall(train):
    printed, model = train(*METHODS["als"], "--ranker")
    recalls = model.manifest.recalls
    assert recalls["all"] > 0.7
    for name in "vector", "item-to-item", "all":
        assert 0 < recalls[name] <= 1
        assert f"{name} {recalls[name]:.0%}" in printed


def test_no_ranker_means_the_same_as_autos_option(train):
    by_flag = train("--set", "budget=0", "--no-ranker")[1]
    by_option = train("--set", "budget=0", "--set", "ranker=false", "--retune")[1]
    assert by_flag.trained.ranker is None
    assert by_flag.recommend("u1") == by_option.recommend("u1")


def test_a_ranker_that_cannot_be_learned_is_warned_of(run):
    report = json.loads(run("train", "log.csv", *METHODS["als"], "--ranker", "--json"))
    assert any("No ranker was kept" in warning for warning in report["warnings"])
