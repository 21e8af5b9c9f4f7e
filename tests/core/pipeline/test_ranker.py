"""The default on a log with order, where it learns a ranker."""

import gc
from dataclasses import replace
from functools import cache
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nearkin
from logs import log_of, planted, routes, rows_of
from nearkin.data.updates import Event, ItemChange
from nearkin.query.request import Request
from updates import Following

EXAMPLES = Path(__file__).parents[3] / "examples"
LOG = routes()


@cache
def model():
    return nearkin.train(LOG, threads=1, budget=0)


def after(item, count=3):
    return {f"i{(item + step) % 300}" for step in range(1, count + 1)}


def test_it_knows_what_comes_next_and_says_that_order_mattered():
    assert set(model().recommend(history=["i50", "i200", "i202"], k=3).items) == after(202)
    assert set(model().recommend(history=["i202", "i200", "i50"], k=3).items) == after(50)
    assert next(iter(model().manifest.mattered)) == "order"


def test_it_can_be_turned_off():
    plain = nearkin.train(LOG, threads=1, budget=0, ranker=False)
    assert plain.trained.ranker is None
    assert model().manifest.metrics.lead > 1.5 * plain.manifest.metrics.lead


def test_it_is_left_out_where_it_gains_nothing():
    assert nearkin.train(planted(), threads=1, budget=0).trained.ranker is None


def test_the_order_of_the_rows_changes_nothing():
    shuffled = nearkin.train(log_of(*rows_of(LOG)[::-1]), threads=1, budget=0)
    assert shuffled.recommend("u1") == model().recommend("u1")


def test_recorded_events_count_in_the_order_of_their_times(tmp_path):
    live, end = Following(model(), tmp_path), LOG.time.max()
    live.log.record([Event("new", "i100", time=end + 120), Event("new", "i20", time=end + 60)])
    assert set(live.recommend("new", k=2).items) < after(100)
    assert set(live.recommend("new", k=2, history=["i250"]).items) < after(250)


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    live = Following(model(), tmp_path_factory.mktemp("events"))
    live.log.record([Event(f"u{number}", "novelty") for number in range(0, 40, 4)])
    live.log.record([Event("u1", "i7"), Event("newcomer", "i9")])
    live.log.upsert([ItemChange("i8", hidden=True), ItemChange("unsold")])
    return live


@pytest.mark.parametrize("user", ["u1", "u2", "newcomer"])
@pytest.mark.parametrize("include_seen", [False, True])
def test_an_item_has_one_score_and_one_place_whatever_the_length_or_the_call(
    live, user, include_seen
):
    whole = live.recommend(user, 1000, include_seen=include_seen)
    seen = set() if include_seen else set(live.recommender.history(user))
    assert set(whole.items) == {*LOG.items, "novelty", "unsold"} - {"i8"} - seen
    assert whole.scores == sorted(whole.scores, reverse=True)
    assert live.recommend(user, 7, include_seen=include_seen).items == whole.items[:7]
    some = whole.items[::9]
    among_few = live.recommend(user, 99, only=some[::-1], include_seen=include_seen).items
    assert (among_few[0], set(among_few)) == (some[0], set(some))
    if not include_seen:
        scores = live.recommender.score(user, some).scores
        assert scores == pytest.approx(whole.scores[::9], rel=1e-4)


def test_lists_in_bulk_equal_lists_one_by_one(live):
    users = [*live.recommender.state.user_ids()[::5], "newcomer", "a stranger"]
    pages = live.recommender.recommend_each(users, Request())
    for user, page in zip(users, pages, strict=True):
        assert live.recommender.items.ids(page.items) == live.recommend(user).items
        assert page.scores.tolist() == pytest.approx(live.recommend(user).scores, rel=1e-5)


def test_the_reason_is_the_item_that_it_follows():
    answer = model().recommend(history=["i50", "i120", "i202"], k=3, explain=True)
    assert [because[0] for because in answer.because] == ["i202"] * 3


def test_a_stored_one_answers_the_same(tmp_path):
    nearkin.save(model(), tmp_path)
    for asked in {"user": "u3"}, {"history": ["i1", "i9"], "explain": True}:
        assert nearkin.load(tmp_path).recommend(**asked) == model().recommend(**asked)


def test_an_order_without_times_will_do():
    ordered = nearkin.train(replace(LOG, time=None, order=LOG.time), threads=1, budget=0)
    assert ordered.manifest.metrics.split == "last"
    assert set(ordered.recommend(history=["i50", "i202"], k=3).items) == after(202)


@cache
def shop():
    shelves = pd.read_csv(EXAMPLES / "products.csv", index_col="sku").shelf
    return nearkin.train(EXAMPLES / "orders.csv", threads=1), shelves


@pytest.mark.parametrize("user", [None, "c010"])
def test_the_example_shop_follows_a_visitor_to_the_next_shelf(user):
    trained, shelves = shop()
    for first, second in permutations(shelves.unique(), 2):
        clicks = [item for shelf in (first, second) for item in shelves.index[shelves == shelf][:3]]
        assert (shelves[trained.recommend(user, 5, history=clicks).items] == second).sum() >= 3


def test_the_example_shop_finds_similar_items_on_one_shelf():
    trained, shelves = shop()
    assert set(shelves[trained.similar("tent", 5).items]) == {"camping"}
    alike = [shelves[trained.similar(item, 5).items] == shelf for item, shelf in shelves.items()]
    assert np.mean(alike) >= 0.9


def test_signals_can_be_left_out_and_other_methods_brought_in():
    other = nearkin.train(LOG, threads=1, without="order,trend", also="popular")
    assert not {"order", "trend"} & set(other.manifest.mattered)
    with pytest.raises(nearkin.InputError, match="Did you mean order"):
        nearkin.train(LOG, without="oder")


@cache
def titled():
    log = planted(2000, 600, tastes=30, events=8, timed=True)
    names = [f"i{number}" for number in range(600)] + [f"new{number}" for number in range(120)]
    titles = [f"kind{number % 30}x thing{number % 7}x" for number in range(720)]
    items = pd.DataFrame({"item": names, "title": titles})
    return nearkin.train(log, items=items, threads=1), names


def test_new_items_come_in_the_order_of_their_text():
    trained, names = titled()
    assert trained.trained.ranker.cold_start
    for user in range(3):
        own = {f"new{number}" for number in range(user, 120, 30)}
        assert set(trained.recommend(f"u{user}", 4, only=names[600:]).items) == own


def test_new_items_compete_with_old_ones_where_every_item_of_the_table_has_sold(tmp_path):
    log = planted(2000, 600, tastes=30, events=8, timed=True)
    titles = [f"kind{number % 30}x thing{number % 7}x" for number in range(720)]
    sold = pd.DataFrame({"item": [f"i{number}" for number in range(600)], "title": titles[:600]})
    live = Following(nearkin.train(log, items=sold, threads=1), tmp_path)
    live.log.upsert([ItemChange(f"new{n}", {"title": titles[600 + n]}) for n in range(120)])
    for user in range(3):
        own = {f"new{number}" for number in range(user, 120, 30)}
        assert own <= set(live.recommend(f"u{user}", 40).items)


def test_few_items_come_in_much_the_order_that_they_have_among_many(tmp_path):
    live = Following(titled()[0], tmp_path)
    live.log.upsert([ItemChange(f"late{n}", {"title": f"kind{n % 30}x"}) for n in range(400)])
    among_many = live.recommend("u1", 1000)
    # Only the first thirty or so are of the user's kind. The order of the others is chance.
    some = [*among_many.items[:21:7], *among_many.items[37::37]]
    seen = live.recommender.history("u1")
    among_few = live.recommend("u1", 99, only=[*some, *seen])
    assert set(among_few.items) == set(some)
    assert set(among_few.items[:2]) <= set(some[:6])


def test_a_new_item_in_a_history_brings_its_like_and_is_named_as_the_reason(tmp_path):
    live = Following(titled()[0], tmp_path)
    live.log.upsert([ItemChange("launch", {"title": "kind7x"}), ItemChange("odd", {"title": "zz"})])
    live.log.record([Event("visitor", "launch")])
    for item, asked in ("new7", {"history": ["new7"]}), ("launch", {"user": "visitor"}):
        answer = live.recommend(k=8, explain=True, **asked)
        assert {int(name.strip("inew")) % 30 for name in answer.items if name != "launch"} == {7}
        assert item not in answer.items
        assert set().union(*answer.because) == {item}
    assert not any(live.recommend(history=["odd"], explain=True).because)


def test_a_request_leaves_no_arrays_for_the_collector_of_cycles(live):
    gc.collect()
    gc.disable()
    try:
        live.recommend("newcomer", history=["i1"])
        assert gc.collect() == 0
    finally:
        gc.enable()
