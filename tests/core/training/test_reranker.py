"""What the reranker learns from chosen lists."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import softmax

import nearkin
from nearkin import ReadOptions
from nearkin.data.candidate_list import CandidateList
from nearkin.data.list_quality import ListQuality
from nearkin.data.reranking import ChosenList, Reranking
from nearkin.data.sharding import share_of
from nearkin.jobs.gate import Gate
from nearkin.jobs.live_version import LiveVersion
from nearkin.kernels.reranking import LIST_ROWS, ROWS_PER_VALUE, find_touches
from nearkin.plugin.registry import Registry
from nearkin.reading.load import load
from nearkin.reranking.features import ListFeatures
from nearkin.store.store import Store
from nearkin.training.recipe import PluginChoice, Recipe
from nearkin.training.reranker.file_lists import file_lists
from nearkin.training.reranker.fit import fit_reranker
from nearkin.training.train import train_model
from ranks import on_ranks
from servers import trained

LENGTH = 8
IDS = [f"i{number}" for number in range(LENGTH)]


def with_values(ids=IDS, **values):
    return Reranking(CandidateList(ids, values), np.zeros(len(ids), np.float32))


def clicked(rng, count, order_of, liking_of, length=LENGTH):
    """Lists with two random values, clicked by their liking and by the order that was shown."""
    for number in range(count):
        ids = [f"i{item}" for item in rng.permutation(length)]
        reranking = with_values(ids, old=rng.normal(size=length), new=rng.normal(size=length))
        shown = order_of(reranking.candidates)
        logits = liking_of(reranking.candidates)[shown] - np.log1p(np.arange(length))
        chosen = np.array([rng.choice(length, p=softmax(logits))])
        yield ChosenList(reranking, shown, chosen, f"u{number}", number, was_reranked=True)


def by_old(candidates):
    return np.argsort(-candidates.values["old"])


def slope(reranker, name, length=LENGTH):
    """How much the logit rises with one value, on random lists."""
    rng = np.random.default_rng(1)
    values = [{"old": rng.normal(size=length), "new": rng.normal(size=length)} for _ in range(200)]
    ids = [f"x{number}" for number in range(length)]
    logits = np.array([reranker.logits(with_values(ids, **own)) for own in values])
    logits -= logits.mean(axis=1, keepdims=True)
    return np.polyfit(np.ravel([own[name] for own in values]), logits.ravel(), 1)[0]


def test_it_does_not_confirm_the_order_that_it_gave():
    """The earlier order followed `old`, which nobody cares for, so high ones got most clicks."""
    rng = np.random.default_rng(0)
    lists = list(clicked(rng, 3000, by_old, lambda own: 0.5 * own.values["new"]))
    reranker, quality = fit_reranker(lists, rng)
    assert abs(slope(reranker, "old")) < 0.15
    assert slope(reranker, "new") == pytest.approx(0.5, abs=0.15)
    assert quality.lead > 2 * quality.lead_error


def test_it_learns_from_lists_longer_than_its_sample():
    rng = np.random.default_rng(0)
    lists = list(clicked(rng, 400, by_old, lambda own: own.values["new"], length=90))
    assert slope(fit_reranker(lists, rng)[0], "new", 90) == pytest.approx(1, abs=0.3)


def test_a_few_hundred_lists_teach_what_a_value_means_in_each_context():
    def on(device, reranking):
        return replace(reranking, context={"device": device})

    rng = np.random.default_rng(0)
    phones = clicked(rng, 150, by_old, lambda own: -2 * own.values["new"])
    desktops = clicked(rng, 150, by_old, lambda own: 2 * own.values["new"])
    lists = []
    for phone, desktop in zip(phones, desktops, strict=True):
        lists.append(replace(phone, reranking=on("phone", phone.reranking)))
        lists.append(replace(desktop, reranking=on("desktop", desktop.reranking)))
    reranker, _ = fit_reranker(lists, rng)
    offer = with_values(IDS[:3], old=np.zeros(3), new=np.array([0.0, 1.0, -1.0]))
    assert reranker.logits(on("phone", offer)).argmax() == 2
    assert reranker.logits(on("desktop", offer)).argmax() == 1


def test_it_learns_which_items_are_good_but_not_from_one_user():
    rng = np.random.default_rng(0)
    lists = list(clicked(rng, 600, by_old, lambda own: 2.0 * (np.array(own.ids) == "i5")))
    pushed = with_values(["i1", "mine"])
    shown = np.arange(2)
    spam = [ChosenList(pushed, shown, shown[1:], "spammer", 0, was_reranked=True)] * 100
    biases = fit_reranker([*spam, *lists], rng)[0].item_biases
    assert biases.items[int(biases.biases.argmax())] == "i5"
    assert "mine" not in biases.items


def test_a_list_of_the_data_knows_only_what_came_before_it():
    columns = {
        "user": ["ann"] * 5,
        "item": ["c", "x", "a", "b", "b"],
        "time": [1_700_000_000 + seconds for seconds in (0, 30, 50, 50, 90)],
        "shown": ["", "", "", "a|b|c", ""],
    }
    log = load(pa.table(columns), ReadOptions(shown="shown"), Registry()).interactions
    [found] = file_lists(log, None, 10, include_seen=True)
    touches = found.reranking.touches
    assert (found.chosen.tolist(), found.reranking.activity.events) == ([1], 2)
    assert [np.asarray(column).tolist() for column in touches[:4]] == [[2], [1], [30], [30]]


def test_the_kernel_finds_the_latest_touches():
    rng = np.random.default_rng(0)
    listed = rng.choice(5000, 300, replace=False)
    items = rng.integers(5000, size=2000)
    ago = np.arange(2000)[::-1].copy()
    events, positions, seconds_spent = find_touches(listed, items, ago, 3.0 * ago, 50)
    assert events.tolist() == np.flatnonzero(np.isin(items, listed))[-50:].tolist()
    assert listed[positions].tolist() == items[events].tolist()
    assert set(seconds_spent[:-1]) == {3}


def hotel_log(lists, cheapest=True):
    """Each user takes the cheapest of a list, or else the first."""
    rng = np.random.default_rng(0)
    rows = []
    for number in range(lists):
        ids = [f"h{item}" for item in rng.choice(50, LENGTH, replace=False)]
        prices = rng.integers(50, 200, LENGTH)
        item = ids[prices.argmin() if cheapest else 0]
        shown = "|".join(ids), "|".join(map(str, prices))
        rows.append((f"u{number % 60}", item, 1_700_000_000 + 60 * number, *shown))
    return pa.table(list(zip(*rows, strict=True)), ["user", "item", "time", "shown", "prices"])


def test_training_learns_a_value_and_the_version_stores_it(tmp_path):
    options = {"shown": "shown", "shown_value": {"price": "prices"}}
    model = nearkin.train(nearkin.read(hotel_log(400), **options), "popular")
    quality = model.manifest.reranking
    assert (quality.lists, quality.logged, quality.measured) == (400, 0, 80)
    assert quality.mrr > 0.9 > 0.5 > quality.callers_mrr

    stored = Store(tmp_path).model("default")
    stored.promote(stored.add(model, Registry()))
    loaded = nearkin.load(tmp_path)
    assert loaded.manifest.reranking == quality
    candidates = {"a": {"price": 150}, "b": {}, "c": {"price": 60}, "d": {"price": 120}}
    answer = loaded.recommend(candidates=candidates)
    assert (answer.items[0], answer.missing_values) == ("c", 1)
    assert answer == model.recommend(candidates=candidates)


def test_too_few_lists_leave_the_callers_order_and_say_so():
    model = nearkin.train(nearkin.read(hotel_log(99), shown="shown"), "popular")
    assert model.manifest.reranking is None
    assert any("Lists with a choice: 99." in warning for warning in model.manifest.warnings)
    assert model.recommend(candidates=IDS).items == IDS


def with_lists(model, *, mrr, logged, lead=None):
    """As if it had learned from 2,000 lists, and had this lead over popularity."""
    manifest = replace(model.manifest, reranking=ListQuality(2000, logged, 400, mrr, 0.3, 0.01))
    if lead is not None:
        manifest = replace(manifest, metrics=replace(manifest.metrics, lead=lead))
    return replace(model, manifest=manifest)


def objections(new, live):
    found = Gate().objections(new, LiveVersion(1, live.manifest, live))
    return [reason.rpartition("gate.")[2].rstrip(").") for reason in found]


def test_a_good_reranker_excuses_no_lead_over_popularity_only_if_there_was_none():
    plain = trained()
    no_lead = with_lists(plain, mrr=0.5, logged=2000, lead=0.0)
    assert objections(no_lead, no_lead) == []
    assert objections(no_lead, plain) == ["beat_popularity", "max_fall"]
    no_better = with_lists(plain, mrr=0.3, logged=2000, lead=0.0)
    assert objections(no_better, no_better) == ["beat_popularity"]


def test_the_gate_refuses_a_reranker_that_is_far_worse_than_the_live_one():
    live = with_lists(trained(), mrr=0.6, logged=0)
    assert objections(with_lists(trained(), mrr=0.35, logged=0), live) == ["max_fall"]
    assert objections(with_lists(trained(), mrr=0.58, logged=0), live) == []


def test_a_reranker_that_is_no_better_than_the_untrained_order_is_not_kept():
    """People chose by price at first, and lately take what comes first."""
    rng = np.random.default_rng(0)
    lists = []
    for number in range(300):
        prices = rng.uniform(10, 100, LENGTH)
        chosen = int(prices.argmin()) if number < 240 else 0
        shown = with_values(price=prices)
        lists.append(ChosenList.in_callers_order(shown, chosen, f"u{number}", number))
    recipe = Recipe(method=PluginChoice("popular"))
    model = train_model(nearkin.read(hotel_log(100)), recipe, Registry(), logged_lists=lists)
    assert model.trained.reranker is None
    assert any("The reranker is not kept" in warning for warning in model.manifest.warnings)


def test_logged_choices_are_trained_on_but_do_not_change_how_the_method_is_judged():
    rng = np.random.default_rng(0)
    rows = [
        (f"u{user}", f"i{10 * (user % 4) + item}", 1.7e9 + rng.uniform(0, 1e6))
        for user in range(200)
        for item in rng.choice(10, 6, replace=False)
    ]
    lists = [
        replace(one, time=1.702e9 + one.time)
        for one in clicked(rng, 200, by_old, lambda own: own.values["new"], length=40)
    ]
    choices = [
        (one.user, one.reranking.candidates.ids[one.shown[one.chosen[0]]], one.time)
        for one in lists
    ]

    def manifest(rows, logged_lists=()):
        log = nearkin.read(pa.table(list(zip(*rows, strict=True)), ["user", "item", "time"]))
        recipe = Recipe(method=PluginChoice("spectral", {"dim": 4}), threads=1)
        return train_model(log, recipe, Registry(), logged_lists=logged_lists).manifest

    before = manifest(rows)
    after = manifest(rows + choices, lists)
    assert after.data.events == before.data.events + len(choices)
    assert after.metrics.lead == before.metrics.lead > 0


def test_the_gate_misses_the_datas_lists_but_not_expired_ones():
    assert objections(trained(), with_lists(trained(), mrr=0.5, logged=0)) == ["beat_caller"]
    assert objections(trained(), with_lists(trained(), mrr=0.5, logged=2000)) == []


def test_ranks_learn_from_each_others_lists():
    log = nearkin.read(hotel_log(300), shown="shown", shown_value={"price": "prices"})

    def quality(ranks):
        recipe = Recipe(method=PluginChoice("spectral", {"dim": 2}), ranks=ranks, threads=1)
        return train_model(share_of(log, ranks), recipe, Registry()).manifest.reranking

    first, second = on_ranks(2, quality)
    assert (first.lists, second) == (300, None)
    assert first.mrr > 0.85


def test_a_missing_value_is_flagged_and_takes_no_part_in_the_others_features():
    features = ListFeatures(values=("price",))
    whole = features.compute(with_values(IDS[:3], price=np.array([30.0, 10, 10])))
    gapped = features.compute(with_values(IDS[:4], price=np.array([30, 10, 10, np.nan])))
    rows = slice(LIST_ROWS, LIST_ROWS + ROWS_PER_VALUE)
    np.testing.assert_allclose(gapped[rows, :3], whole[rows])
    assert gapped[rows, 3].tolist() == [1] + [0] * (ROWS_PER_VALUE - 1)
    np.testing.assert_allclose(whole[LIST_ROWS + 1], [1 / 3, -1 / 6, -1 / 6], rtol=1e-6)


def test_lists_of_one_item_teach_nothing_and_break_nothing():
    lists = [ChosenList.in_callers_order(with_values(["a"]), 0, f"u{n}", n) for n in range(100)]
    reranker, quality = fit_reranker(lists, np.random.default_rng(0))
    assert (quality.lead, quality.loses_to_caller) == (0, False)
    assert (np.diff(reranker.logits(with_values())) < 0).all()
