"""A retraining follows the live version's plan, until it has a reason to search again."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pytest

from logs import planted, routes
from methods import Svd
from nearkin import Catalog, ItemFacts, option
from nearkin.data.sharding import share_of
from nearkin.jobs.job import Job, run_job
from nearkin.plugin.registry import Registry
from nearkin.store.store import Store
from nearkin.training.holdout import hold_out
from nearkin.training.prior_work import FROM_SCRATCH, PriorWork
from nearkin.training.recipe import PluginChoice, Recipe
from nearkin.training.train import train_model
from nearkin_plugins.signals.items import Trend
from ranks import on_ranks

REGISTRY = Registry()
LOG = planted(timed=True)
ROUTES = replace(routes(500, 120, 8), time=None, order=routes(500, 120, 8).time)


@dataclass(frozen=True)
class SelfTuning(Svd):
    """Picks its option where it has validation data, and notes what each fit was given."""

    lengths: tuple[int, ...] | None = option(None, "Tuned.")
    fits: list = field(default_factory=list)
    fails_untuned: bool = False

    def fit(self, graph, run):
        self.fits.append((run.validation is not None, run.warm is not None, self.lengths))
        if self.fails_untuned and len(self.fits) == 1:
            raise MemoryError("no room")
        return replace(super().fit(graph, run), options={"lengths": self.lengths or (1, 2)})


SEARCH = True, False, None
COLD_FIT = False, False, (1, 2)
WARM_FIT = False, True, (1, 2)


@pytest.fixture
def stored(tmp_path):
    return Store(tmp_path).model()


@pytest.fixture
def train(stored):
    def train(log=LOG, method=None, ranker=None, **job):
        recipe = Recipe(method or SelfTuning(), ranker=ranker)
        return run_job(Job(log, recipe=recipe, **job), stored, REGISTRY)

    return train


def between(first, last):
    """The events from one share of the log's time to another."""
    start, end = np.quantile(LOG.time, [first, last])
    return LOG.select((LOG.time >= start) & (LOG.time <= end))


def test_a_retraining_searches_nothing_and_validates_a_fit_that_started_cold(train):
    first = train(between(0, 0.95)).manifest
    method = SelfTuning()
    second = train(method=method)
    assert method.fits == [COLD_FIT, WARM_FIT]
    assert (first.follows_plan, first.search_reason) == (False, "")
    assert second.promoted
    assert second.manifest.follows_plan
    assert second.manifest.searched == first.searched


def test_on_unchanged_data_it_reports_the_same_figures_and_goes_live(train):
    first = train().manifest
    second = train()
    assert second.promoted
    assert second.manifest.follows_plan
    assert second.manifest.metrics.model == first.metrics.model


@pytest.mark.parametrize("job", [{"retune": True}, {"warm_start": False}])
def test_when_asked_it_searches_and_starts_from_nothing(train, job):
    train()
    method = SelfTuning()
    manifest = train(method=method, **job).manifest
    assert method.fits == [SEARCH, COLD_FIT]
    assert not manifest.follows_plan
    assert "asks for it" in manifest.search_reason


def test_a_retuning_is_never_skipped(train):
    train(retune=True)
    assert not train(retune=True, skip_unchanged=True).skipped


def test_a_damaged_live_version_means_a_full_search_from_a_cold_start(train, stored):
    train()
    (stored.folder / "versions/1/0.npy").write_bytes(b"")
    method = SelfTuning()
    outcome = train(method=method)
    assert method.fits == [SEARCH, COLD_FIT]
    assert outcome.manifest.search_reason.startswith("version 1, the live one, is damaged")
    assert outcome.manifest.review.against == 1


def test_growth_counts_from_the_last_search_and_not_from_the_last_version(train):
    lots = np.random.default_rng(0).random(len(LOG))
    manifests = [train(LOG.select(lots < share)).manifest for share in (0.6, 0.7, 0.8, 0.9)]
    assert [manifest.follows_plan for manifest in manifests] == [False, True, False, True]
    assert "events, and had" in manifests[2].search_reason


def test_a_window_that_has_moved_far_is_searched_again(train):
    train(between(0, 0.6))
    assert "came after the last search" in train(between(0.1, 0.7)).manifest.search_reason


def test_a_pause_does_not_make_the_events_before_it_newer(train):
    train(between(0, 0.85))
    is_late = LOG.time > np.quantile(LOG.time, 0.85)
    resumed = replace(LOG, time=LOG.time + is_late * 100 * np.ptp(LOG.time))
    assert train(resumed).manifest.search_reason == "15% of the events came after the last search"


def test_a_change_of_habits_makes_it_search_again(train):
    train(between(0, 0.92))
    is_late = LOG.time > np.quantile(LOG.time, 0.9)
    shuffled = np.random.default_rng(0).permutation(LOG.item)
    method = SelfTuning()
    manifest = train(replace(LOG, item=np.where(is_late, shuffled, LOG.item)), method).manifest
    assert method.fits[:2] == [COLD_FIT, SEARCH]
    assert "the lead over popularity fell" in manifest.search_reason


def test_other_settings_or_another_kind_of_data_are_searched_again(train):
    train()
    assert train(method=SelfTuning(dim=7)).manifest.search_reason == "the settings have changed"
    titles = Catalog(LOG.items, pa.table({"title": list(LOG.items)}))
    manifest = train(method=SelfTuning(dim=7), items=titles).manifest
    assert manifest.search_reason.endswith("in its items table")


def test_a_plan_that_fails_gives_way_to_a_search(train):
    train()
    outcome = train(method=SelfTuning(fails_untuned=True))
    assert outcome.promoted
    assert "MemoryError: no room" in outcome.manifest.search_reason


def test_a_plan_is_measured_only_on_users_from_whom_it_learned_nothing():
    searched = hold_out(LOG, split="random")
    taught = {searched.tuning.graph.users[row] for row in searched.tuning.users}
    fewer = LOG.select(LOG.user % 4 > 0)

    def measured(**plan):
        test = hold_out(fewer, split="random", **plan).measuring
        return {test.graph.users[row] for row in test.users}

    kept = measured(max_measured_hash=0.8 * searched.measured_below)
    assert kept < measured()
    assert not taught & measured(max_measured_hash=searched.measured_below)


def test_auto_keeps_its_methods_its_options_and_its_rankers_weights(train, stored):
    auto = PluginChoice("auto")
    train(ROUTES.select(ROUTES.user % 50 > 0), auto)
    outcome = train(ROUTES, auto)
    before, after = (stored.load(REGISTRY, version) for version in (1, 2))
    assert outcome.promoted
    assert after.manifest.follows_plan
    assert after.manifest.options == before.manifest.options
    weights = [model.trained.ranker.network.weights for model in (before, after)]
    np.testing.assert_equal(*weights)
    assert after.manifest.metrics.lead == pytest.approx(before.manifest.metrics.lead, rel=0.1)


def test_a_signal_of_another_width_is_not_fed_to_the_old_network(train, stored, monkeypatch):
    def facts_of_width(width):
        def make(self, graph, run):
            return {"trend": ItemFacts(np.tile(graph.popularity[:, None], width))}

        monkeypatch.setattr(Trend, "make", make)

    monkeypatch.setattr("nearkin.training.ranker.fit._NEGLIGIBLE", -1)  # so that it is kept
    facts_of_width(1)
    train(ROUTES, Svd(), ranker=True)
    facts_of_width(2)
    reason = train(ROUTES, Svd(), ranker=True).manifest.search_reason
    assert reason == "the signals that the ranker reads have changed"


def test_all_ranks_follow_the_plan_that_only_the_first_can_read():
    recipe = Recipe(PluginChoice("spectral", {"dim": 8}), ranker=True, threads=1)
    live = train_model(ROUTES, recipe, REGISTRY)

    def work(ranks):
        prior_work = FROM_SCRATCH if ranks.rank else PriorWork(live)
        share = share_of(ROUTES, ranks)
        return train_model(share, replace(recipe, ranks=ranks), REGISTRY, prior_work=prior_work)

    for model in on_ranks(2, work):
        assert model.manifest.follows_plan
        assert model.trained.ranker is not None
