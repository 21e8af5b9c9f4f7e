"""A raised budget adds slow methods and a ranker over them, and keeps them only if they help."""

from dataclasses import dataclass, replace

import pytest

import nearkin
from logs import planted
from nearkin import Cost, Embedder, Graph, Run, option
from nearkin.training.auto import Auto
from nearkin.training.fitting import fit
from nearkin.training.holdout import hold_out
from planted_tastes import taste_embedding

LOG = planted(900, 120)


@dataclass(frozen=True)
class Quick(Embedder):
    """Knows as much of the planted tastes as `modulo` says."""

    name = "quick"
    default_candidate = True
    modulo: int = option(2, "")

    def fit(self, graph, run):
        return taste_embedding(graph, self.modulo)

    def cost(self, graph):
        return Cost(seconds=1, memory=0)


@dataclass(frozen=True)
class Slow(Quick):
    name = "slow"
    needs_budget = True

    def cost(self, graph):
        return Cost(seconds=300, memory=0)


@dataclass(frozen=True)
class Broken(Slow):
    def fit(self, graph, run):
        raise ZeroDivisionError("oops")


@dataclass(frozen=True)
class Growing(Slow):
    """Offers a variant of `offered` bytes for any budget."""

    memory: float = option(0.0, "")
    offered: float = option(0.0, "")

    def within(self, seconds, graph):
        return replace(self, memory=self.offered)

    def cost(self, graph):
        return Cost(seconds=300, memory=self.memory)


def trained(*candidates, budget=500, **settings):
    return nearkin.train(LOG, Auto(budget=budget, candidates=candidates), threads=1, **settings)


def test_without_a_budget_nothing_is_added():
    manifest = trained(Quick(2), Slow(3), budget=None).manifest
    assert manifest.bought is None
    assert "slow.share" not in manifest.options
    assert "ranker_gain" not in manifest.figures


def test_a_slow_method_that_helps_is_kept_and_compared_with_the_usual_plan():
    usual = trained(Quick(2), Slow(3), budget=None, ranker=False).manifest
    manifest = trained(Quick(2), Slow(3), ranker=False).manifest
    assert manifest.bought.kept == ("slow",)
    assert manifest.options["slow.share"] > 0
    assert manifest.bought.usual == usual.metrics.model["ndcg@20"]
    assert manifest.bought.richer == manifest.metrics.model["ndcg@20"]
    assert manifest.bought.richer > 1.15 * manifest.bought.usual


def test_a_slow_method_that_does_not_help_leaves_the_usual_model():
    usual = trained(Quick(6), budget=None, ranker=False)
    model = trained(Quick(6), Slow(5), ranker=False)
    assert model.manifest.bought.tried == ("slow",)
    assert model.manifest.bought.kept == ()
    assert model.recommend("u0").items == usual.recommend("u0").items


def test_a_method_beyond_the_budget_is_not_tried():
    assert trained(Quick(2), Slow(3), budget=200, ranker=False).manifest.bought.tried == ()


def test_a_slow_method_that_fails_is_reported_and_the_next_training_searches_again():
    model = trained(Quick(6), Broken(), ranker=False)
    assert "slow failed" in model.manifest.warnings[0]
    assert not model.trained.plan.search.is_whole


def test_a_log_without_order_gets_a_ranker():
    model = trained(Quick(2))
    assert model.manifest.bought.kept == ("a ranker",)
    assert model.trained.ranker is not None
    assert model.manifest.bought.richer > 1.15 * model.manifest.bought.usual


def test_the_ranker_is_offered_a_blended_methods_own_score_in_the_search_and_in_the_refit():
    validation = hold_out(LOG).tuning
    graph = validation.graph
    auto = Auto(budget=500, candidates=(Quick(3), Slow(2)))
    richer = auto.richer(Auto(candidates=(Quick(3),), ranker=False), graph, Run())
    searched = fit(richer, graph, Run(validation=validation, for_ranker=True))
    refitted = fit(replace(richer, **searched.options), graph, Run(for_ranker=True))
    assert all(searched.options["shares"])
    assert list(searched.others) == list(refitted.others) == ["slow"]


def test_a_method_without_a_share_stays_if_the_ranker_reads_its_nearest_items():
    auto = Auto(candidates=(Quick(3), Slow(2)), shares=(1.0, 0.0))
    assert auto.under_ranker(["slow: nearest items"]).candidates == auto.candidates
    assert auto.under_ranker(["trend"]).candidates == (Quick(3),)


def test_under_a_ranker_of_an_ordered_log_only_the_slow_methods_are_added():
    graph = Graph.of(planted(timed=True))
    other = type("Other", (Quick,), {"name": "other", "preference": -1})()
    auto = Auto(budget=500, candidates=(Quick(), other, Slow()))
    assert auto.richer(Auto(candidates=(Quick(),)), graph, Run()).additions == ["slow"]


@pytest.mark.parametrize(("offered", "taken"), [(1e3, 1e3), (1e18, 0)])
def test_a_variant_for_the_budget_is_taken_only_if_it_fits_the_memory(offered, taken):
    auto = Auto(budget=500, candidates=(Quick(), Growing(offered=offered)))
    richer = auto.richer(Auto(candidates=(Quick(),), ranker=False), Graph.of(LOG), Run())
    assert richer.candidates[-1] == Growing(memory=taken, offered=offered)
