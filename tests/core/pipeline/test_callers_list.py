"""A caller's list, before any has been learned from."""

import math

import pytest

import nearkin
from logs import planted
from nearkin import InputError
from nearkin.data.effects import Effect
from nearkin.data.updates import Event, ItemChange
from nearkin.events.database import Database
from nearkin.events.log import EventLog
from nearkin.model import Model
from nearkin.query.filters import Equal, Not, Range
from servers import trained

MIXED = ["x", "i7", "i3", "y", "i50", "i11"]  # the model has never seen x or y


def after(model, folder, events=(), changes=()):
    log = EventLog(Database(folder), "default")
    log.record(events)
    log.upsert(changes)
    updates = log.since()
    log.database.close()
    return Model(model.trained, model.manifest, updates=updates)


def test_without_any_knowledge_the_callers_order_stays():
    assert trained().recommend(candidates=MIXED).items == MIXED
    strangers = [f"x{number}" for number in range(1000)]
    answer = trained().recommend("u1", 1000, candidates=strangers)
    assert answer.items == strangers
    assert answer.scores == sorted(set(answer.scores), reverse=True)
    assert sum(answer.scores) == pytest.approx(1, abs=1e-3)


def test_an_item_to_the_users_taste_rises_and_unknown_ones_keep_their_order():
    ranked = trained().recommend("u1", 200).items
    listed = ["x", *ranked[-4:], "y", ranked[0], "z"]
    items = trained().recommend("u1", candidates=listed).items
    assert items.index(ranked[0]) < 3
    assert [item for item in items if item in "xyz"] == ["x", "y", "z"]


def test_an_item_that_the_user_has_comes_back_and_is_not_raised_for_that():
    had = trained().recommender.history("u1")[0]
    assert trained().recommend("u1", candidates=["x", "y", had]).items == ["x", "y", had]


def test_where_people_return_to_items_the_last_one_comes_first_even_if_unknown(tmp_path):
    model = nearkin.train(planted(40, 30, timed=True), "popular", include_seen=True)
    listed = [f"x{number}" for number in range(10)]
    expected = ["x8", *listed[:8], "x9"]
    assert model.recommend(history=["x8"], candidates=listed).items == expected
    answer = after(model, tmp_path, [Event("ann", "x8")]).recommend(
        "ann", candidates=listed, explain=True
    )
    assert answer.items == expected
    assert answer.because[:2] == [("x8",), ()]


def test_hidden_and_disliked_items_stay_out_and_those_outside_the_table_come_back(tmp_path):
    events = [Event("ann", "i3", effect=Effect.DISLIKE), Event("bob", "y")]
    changes = [ItemChange("i7", {}, hidden=True), ItemChange("x", {}, hidden=True)]
    model = after(trained(), tmp_path, events, changes)
    assert set(model.recommend("ann", candidates=MIXED).items) == {"y", "i50", "i11"}
    assert "y" not in model.recommend("ann", 500).items


@pytest.mark.parametrize(
    ("narrowing", "expected"),
    [
        ({"filter": Range("price", None, 10)}, ["i7", "i3"]),
        ({"filter": Not(Equal("shelf", "s1"))}, ["x", "i3", "y", "i50", "i11"]),
        ({"exclude": ["y", "i7"]}, ["x", "i3", "i50", "i11"]),
        ({"only": ["y", "i3", "i4"]}, ["i3", "y"]),
        ({"only": []}, []),
        ({"boosts": [(Equal("shelf", "s5"), 100)]}, ["i11", "x", "i7", "i3", "y", "i50"]),
        ({"k": 2, "offset": 3}, ["y", "i50"]),
    ],
)
def test_filters_and_rules_apply(narrowing, expected):
    assert trained().recommend(candidates=MIXED, **narrowing).items == expected


def test_a_cap_and_diversity_apply():
    listed = ["i0", "i6", "x", "i1"]
    assert trained().recommend(candidates=listed, cap=("shelf", 1)).items == ["i0", "x", "i1"]
    assert sorted(trained().recommend("u1", candidates=MIXED, diversity=0.9).items) == sorted(MIXED)


def test_explain_names_the_users_items_for_those_that_their_taste_raised():
    ranked = trained().recommend("u1", 200).items
    answer = trained().recommend("u1", candidates=["x", ranked[-1], ranked[0]], explain=True)
    because = dict(zip(answer.items, answer.because, strict=True))
    assert because["x"] == because[ranked[-1]] == ()
    assert set() < set(because[ranked[0]]) <= set(trained().recommender.history("u1"))


def test_ids_come_back_as_they_were_sent():
    answer = trained().recommend(candidates=[" i3", 17], filter=Not(Equal("shelf", "s0")))
    assert answer.items == [" i3", "17"]
    assert trained().recommend(candidates=[" i3"], filter=Equal("shelf", "s3")).items == [" i3"]


def test_an_empty_list_stays_empty():
    assert trained().recommend("u1", candidates=[]).items == []


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"candidates": ["a", "b", "a"]}, "the id 'a' more than once"),
        ({"candidates": ["i3", "i3 "]}, "the id 'i3' more than once"),
        ({"candidates": ["a", ""]}, r"candidates\[1\].id is empty"),
        ({"candidates": ["a\0"]}, "holds the character NUL"),
        ({"candidates": {"a": {}, "b": {"p": math.nan}}}, r"candidates\[1\].values.p is nan"),
        ({"candidates": {"a": {"p": math.inf}}}, r"candidates\[0\].values.p is inf"),
        ({"candidates": {"a": {"p": "dear"}}}, "a value of p that is no number"),
        ({"candidates": map(str, range(1001))}, "the limit is 1,000"),
        ({"candidates": ["a"], "shelf": "trending"}, "candidates and shelf"),
        ({"candidates": ["a"], "query": "red"}, "candidates and query"),
    ],
)
def test_a_faulty_list_is_refused(request_, message):
    with pytest.raises(InputError, match=message):
        trained().recommend("u1", **request_)
