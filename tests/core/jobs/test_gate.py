from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pytest

import nearkin
from logs import START, log_of, planted, rows_of
from methods import Svd
from nearkin.jobs.gate import Gate
from nearkin.jobs.live_version import LiveVersion
from nearkin.jobs.review import reviewed

LOG = planted(timed=True)
DAY = 86_400


@cache
def live():
    return nearkin.train(LOG, Svd())


def as_live(model):
    return LiveVersion(1, model.manifest, model)


def objections(log, method=None, against=None, **settings):
    """The names of the settings behind each."""
    found = Gate(**settings).objections(
        nearkin.train(log, method or Svd()), as_live(against or live())
    )
    return [reason.rpartition("gate.")[2].rstrip(").") for reason in found]


@pytest.mark.parametrize("seed", range(3))
def test_a_few_more_rows_pass(seed):
    fewer = LOG.select(np.random.default_rng(seed).random(len(LOG)) < 0.95)
    assert objections(LOG, against=nearkin.train(fewer, Svd(), seed=seed)) == []


def test_shuffled_items_are_refused():
    shuffled = replace(LOG, item=np.random.default_rng(0).permutation(LOG.item))
    assert objections(shuffled) == ["beat_popularity", "max_fall", "max_turnover"]
    assert objections(shuffled, beat_popularity=False, max_fall=100, max_turnover=1) == []


def test_an_export_that_was_cut_short_is_refused():
    most = LOG.select(np.arange(len(LOG)) < 0.7 * len(LOG))
    assert objections(most) == ["max_shrink"]
    assert objections(most, max_shrink=0.35) == []


def test_ids_that_changed_their_form_are_refused_though_the_model_is_as_good():
    renamed = log_of(*((f"{user}.0", *rest) for user, *rest in rows_of(LOG)))
    assert objections(renamed) == ["max_turnover"]


def test_a_worse_method_is_refused_though_it_beats_popularity():
    assert objections(LOG, Svd(dim=2)) == ["max_fall"]


def test_pairs_that_left_a_moving_window_are_not_missed():
    later = planted(timed=True, seed=1)
    later = replace(later, time=later.time + 90 * DAY)
    both = [*rows_of(LOG), *rows_of(later)]
    for first in 70, 90:
        window = log_of(*(row for row in both if 0 <= row[3] - START - first * DAY < 90 * DAY))
        assert objections(window, max_fall=100) == []


def test_a_window_of_unknown_items_is_refused():
    rows = ((user, f"x{item}", w, time + 90 * DAY) for user, item, w, time in rows_of(LOG))
    assert objections(log_of(*rows)) == ["max_turnover"]


def test_data_too_little_to_measure_passes_only_where_it_always_was():
    tiny = planted(users=8)
    assert objections(tiny, against=nearkin.train(tiny, Svd())) == []
    assert "too little to measure" in objections(tiny)[0]


def test_an_items_table_that_was_cut_short_is_refused():
    items = [{"item": f"i{number}", "title": "A title"} for number in range(120)]
    whole, short = (
        nearkin.train(LOG, Svd(), items=rows, items_partial=True) for rows in (items, items[:9])
    )
    [reason] = Gate().objections(short, as_live(whole))
    assert "rows of the items table from 120 to 9" in reason
    [reason] = Gate().objections(live(), as_live(whole))
    assert "title is missing" in reason
    assert Gate(keep_attributes=False).objections(live(), as_live(whole)) == ()


def test_a_partial_items_table_with_other_ids_is_warned_of_and_refused():
    tables = ([{"item": f"{i}{n}", "title": "A title"} for n in range(120)] for i in "iI")
    right, wrong = (nearkin.train(LOG, Svd(), items=rows, items_partial=True) for rows in tables)
    assert any("such as i9, and the table such as I0" in w for w in wrong.manifest.warnings)
    assert not any("table has only" in warning for warning in right.manifest.warnings)
    [reason] = Gate().objections(wrong, as_live(right))
    assert "sold items in that table from 120 to 0" in reason


@dataclass(frozen=True)
class BrokenRefit(Svd):
    """Sound wherever there is validation data."""

    fault: str = "noise"

    def fit(self, graph, run):
        embedding = super().fit(graph, run)
        if run.validation is not None:
            return embedding
        if self.fault == "noise":
            return replace(embedding, keys=run.rng.permutation(embedding.keys))
        return replace(embedding, bias=100 * (np.arange(len(graph.items)) % 12 == 0))


@pytest.mark.parametrize("fault", ["noise", "favourites"])
def test_a_fault_that_shows_only_in_the_refit_is_refused(fault):
    new = nearkin.train(LOG, BrokenRefit(fault=fault))
    assert new.manifest.metrics.model == live().manifest.metrics.model
    assert "far worse than the one that was validated" in new.manifest.warnings[0]
    refit, upheaval = reviewed(new, as_live(live()), Gate()).manifest.objections
    assert "fit to all the data is worse" in refit
    assert "moved far more than its data did" in upheaval


def test_best_sellers_need_not_beat_themselves():
    popular = nearkin.train(LOG, "popular")
    assert reviewed(popular, as_live(popular), Gate()).manifest.objections == ()


def test_a_version_that_was_measured_by_pairs_is_no_bar_for_one_measured_by_steps():
    quality = replace(live().manifest.metrics, lead=0.9, replayed=False)
    earlier = replace(live(), manifest=replace(live().manifest, metrics=quality))
    assert objections(LOG, against=earlier) == []


def test_chance_rarely_beats_popularity():
    def claims(seed):
        rng = np.random.default_rng(seed)
        pairs = zip(rng.integers(200, size=3000), rng.integers(100, size=3000), strict=True)
        log = log_of(*((f"u{user}", f"i{item}") for user, item in pairs))
        return nearkin.train(log, budget=0, threads=1).manifest.metrics.beats_popularity

    assert sum(map(claims, range(10))) <= 1
