from dataclasses import dataclass, replace

import numpy as np
import pytest

import nearkin
from logs import START, log_of, planted, rows_of
from nearkin import Cost, Embedder, Graph, InputError, Run, option
from nearkin.plugin.roles import Plugins
from nearkin.training import fitting
from nearkin.training.auto import Auto
from nearkin.training.fitting import fit
from nearkin.training.holdout import hold_out
from planted_tastes import taste_embedding

LOG = planted()


@dataclass(frozen=True)
class Told(Embedder):
    """Knows as much of the planted tastes as `modulo` says."""

    name = "told"
    default_candidate = True
    modulo: int = option(6, "")

    def fit(self, graph, run):
        return taste_embedding(graph, self.modulo)

    def cost(self, graph):
        return Cost(seconds=self.modulo, memory=0)


def chosen(auto):
    validation = hold_out(LOG).tuning
    embedding = fit(auto, validation.graph, Run(validation=validation))
    return replace(auto, **embedding.options), validation(embedding)


def test_the_best_candidate_wins_and_one_that_adds_nothing_is_left_out():
    assert chosen(Auto(candidates=(Told(1), Told(6))))[0].candidates == (Told(6),)


def test_candidates_that_each_know_a_part_are_blended_and_refitted_so():
    auto, ndcg = chosen(Auto(candidates=(Told(2), Told(3))))
    assert set(auto.candidates) == {Told(2), Told(3)}
    assert ndcg > 1.15 * chosen(Auto(candidates=(Told(3),)))[1]
    graph = Graph.of(LOG)
    refitted = fit(auto, graph, Run())
    folded = refitted.score.match.encode(graph.pairs)[0]
    assert np.corrcoef(folded, refitted.queries[0])[0, 1] > 0.9


@pytest.mark.parametrize(("budget", "modulo"), [(0, 2), (7, 2), (8, 6)])
def test_the_budget_decides_which_candidates_run(budget, modulo):
    auto = Auto(budget=budget, dim=1, candidates=(Told(6), Told(2)))
    assert chosen(auto)[0].candidates == (Told(modulo),)


@pytest.mark.parametrize(("budget", "modulo"), [(None, 2), (50, 2), (200, 6)])
def test_a_candidate_may_wait_for_a_budget_above_the_usual(budget, modulo):
    slow = type("Slow", (Told,), {"needs_budget": True})(6)
    assert (
        chosen(Auto(budget=budget, dim=1, candidates=(slow, Told(2))))[0].candidates[0].modulo
        == modulo
    )


@dataclass(frozen=True)
class Wide(Told):
    """The preferred one, which takes a second and a MiB for each dimension."""

    preference = 1
    dim: int | None = option(None, "")

    def cost(self, graph):
        return Cost(seconds=self.dim or 1000, memory=(self.dim or 1000) << 20)


@pytest.mark.parametrize(
    ("budget", "mib", "dim", "kept"),
    [(2000, 2000, None, None), (100, 2000, None, 64), (2000, 200, None, 128), (0, 2000, 300, 300)],
)
def test_the_preferred_candidate_is_slimmed_to_the_budget_and_the_memory(
    budget, mib, dim, kept, monkeypatch
):
    monkeypatch.setattr(fitting, "available_memory", lambda: mib << 20)
    auto = Auto(budget=budget, candidates=(Told(1), Wide(dim=dim)))
    assert chosen(auto)[0].candidates == (Wide(dim=kept),)


@pytest.mark.parametrize(("mib", "kept"), [(2000, 128), (100, 64)])
def test_under_a_ranker_the_vectors_are_short_and_still_fit_the_memory(mib, kept, monkeypatch):
    monkeypatch.setattr(fitting, "available_memory", lambda: mib << 20)
    monkeypatch.setattr(Wide, "cost", lambda self, graph: Cost(1, (self.dim or 1000) << 20))
    validation = hold_out(planted(1000, 150, timed=True), for_ranker=True).tuning
    embedding = fit(
        Auto(candidates=(Wide(),)), validation.graph, Run(validation=validation, for_ranker=True)
    )
    assert embedding.options["candidates"] == (Wide(dim=kept),)


def test_plugins_take_part_by_their_trait_and_are_configured_by_name():
    shy = type("Shy", (Told,), {"name": "shy", "default_candidate": False})
    assert Auto.among(Plugins([Told, shy], []), {"told.modulo": "3"}).candidates == (Told(3),)
    with pytest.raises(InputError, match="no candidate shy"):
        Auto.among(Plugins([Told, shy], []), {"shy.modulo": "3"})


def test_the_default_beats_popularity_and_honours_dim():
    model = nearkin.train(LOG, dim=12, threads=1)
    assert model.trained.score.match.keys.shape[1] == 12
    assert (
        model.manifest.metrics.model["ndcg@20"] > 3 * model.manifest.metrics.popularity["ndcg@20"]
    )
    assert model.manifest.warnings == ()


def test_a_model_no_better_than_popularity_says_so():
    misled = Told(5)  # the tastes are the numbers modulo 6
    assert "no better than" in nearkin.train(LOG, misled).manifest.warnings[0]
    assert nearkin.train(LOG, Told(6)).manifest.warnings == ()


@pytest.mark.parametrize(
    "rows",
    [
        [("a", "x"), ("a", "y"), ("b", "y"), ("b", "z"), ("c", "x")],
        [("a", "x"), ("a", "y"), ("a", "z")],
        [("a", "x"), ("b", "x"), ("c", "x")],
        [("a", "x", 1, 5)],
    ],
)
def test_a_tiny_log_trains_with_fixed_options_and_says_so(rows):
    model = nearkin.train(log_of(*rows))
    items = {row[1] for row in rows}
    assert "too little" in model.manifest.warnings[0]
    assert set(model.recommend("a").items) == items - {row[1] for row in rows if row[0] == "a"}
    assert set(model.recommend("stranger").items) == items


def test_a_model_trained_for_repeat_purchases_offers_what_a_user_keeps_buying():
    """If each staple came a fixed number of times, a ranker would rightly learn that it is over."""
    rng = np.random.default_rng(0)
    staples = {f"u{user}": rng.choice(120, 3, replace=False) for user in range(300)}
    again = [
        (user, f"i{item}", 1, time)
        for user, items in staples.items()
        for item in items
        for time in START + rng.integers(0, 90 * 86_400, rng.poisson(10))
    ]
    model = nearkin.train(
        log_of(*rows_of(planted(timed=True)), *again), include_seen=True, threads=1
    )
    assert set(model.recommend("u0", k=3).items) == {f"i{item}" for item in staples["u0"]}
    assert not set(model.recommend("u0", include_seen=False).items) & {
        f"i{i}" for i in staples["u0"]
    }
