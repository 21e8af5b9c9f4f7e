"""A trace tells what each stage did to the very list that a request gets."""

from dataclasses import replace
from functools import cache

import pandas as pd
import pytest

import nearkin
from logs import routes
from nearkin import Effect, Equal
from nearkin.data.updates import Event, ItemChange
from nearkin.pipeline.trace import Move, Stage, trace_of
from nearkin.query.request import Request
from updates import Following

ITEMS = 420  # more than a ranker's candidates
ASKED = Request("u0", explain=True)


@cache
def trained(ranker):
    items = pd.DataFrame([{"item": f"i{n}", "brand": f"b{n % 7}"} for n in range(ITEMS)])
    return nearkin.train(
        routes(500, ITEMS), items=items, ranker=ranker, dim=16, budget=0, threads=1
    )


@pytest.fixture(params=[True, False], ids=["ranker", "no ranker"])
def recommender(request):
    model = trained(request.param)
    assert (model.trained.ranker is not None) == request.param
    return model.recommender


def brand_of(item):
    return f"b{int(item[1:]) % 7}"


def absence(recommender, request, item):
    return trace_of(recommender, request, item).absence


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"user": None},
        {"offset": 250},
        {"query": "b3"},
        {"filter": Equal("brand", "b1")},
        {"boosts": [(Equal("brand", "b2"), 30)], "cap": ("brand", 3), "diversity": 0.5},
    ],
)
def test_the_traced_list_is_the_served_one(recommender, changes):
    request = replace(ASKED, **changes)
    trace = trace_of(recommender, request)
    assert list(trace.items) == recommender.recommend([request])[0].items
    assert [item.position - request.offset for item in trace.items.values()] == list(range(1, 11))
    assert all(item.retrievers for item in trace.items.values())


def test_the_popular_list_is_traced_too(recommender):
    trace = trace_of(recommender, ASKED, personal=False)
    assert list(trace.items) == recommender.popular([ASKED])[0].items
    assert trace.candidates is None


def test_the_next_item_of_a_route_is_brought_and_lifted_by_the_order():
    on_the_way = replace(ASKED, history=["i200"])  # after a long pause, these users jump anywhere
    first, *_ = trace_of(trained(True).recommender, on_the_way).items.values()
    assert "item-to-item" in first.retrievers
    assert first.lifts[0].signal in ("follows", "precedes", "two-hops", "live pairs")
    assert first.lifts[0].factor > 2


def test_a_rule_is_named_with_the_positions_that_it_changed(recommender):
    [plain] = recommender.recommend([replace(ASKED, k=ITEMS)])
    trace = trace_of(recommender, replace(ASKED, cap=("brand", 1)))
    for position, (item, traced) in enumerate(trace.items.items(), 1):
        ranked = plain.items.index(item) + 1
        assert traced.moves == ([] if ranked == position else [Move("cap", ranked, position)])
    assert any(traced.moves for traced in trace.items.values())


def test_an_item_that_a_rule_dropped_names_that_rule(recommender):
    [plain] = recommender.recommend([ASKED])
    brands = [brand_of(item) for item in plain.items]
    place = next(place for place, brand in enumerate(brands) if brand in brands[:place])
    found = absence(recommender, replace(ASKED, cap=("brand", 1)), plain.items[place])
    assert (found.stage, found.move) == (Stage.RULE, Move("cap", place + 1, None))


def test_an_item_further_down_has_its_position_and_the_stage_that_put_it_there(recommender):
    [whole] = recommender.recommend([replace(ASKED, k=ITEMS)])
    assert absence(recommender, ASKED, whole.items[0]) is None
    eleventh = absence(recommender, ASKED, whole.items[10])
    assert (eleventh.stage, eleventh.item.position) == (Stage.RANKING, 11)
    last = absence(recommender, ASKED, whole.items[-1])
    assert last.stage == (Stage.RETRIEVERS if recommender.trained.ranker else Stage.RANKING)
    assert last.item.position == len(whole)


def test_an_item_that_may_not_come_says_why(tmp_path):
    model = Following(trained(False), tmp_path)
    seen, hidden, disliked, excluded, filtered = model.recommender.recommend([ASKED])[0].items[:5]
    model.log.record([Event("u0", seen), Event("u0", disliked, effect=Effect.DISLIKE)])
    model.log.upsert([ItemChange(hidden, hidden=True)])
    request = replace(
        ASKED, exclude=[excluded], filter=nearkin.Not(Equal("brand", brand_of(filtered)))
    )
    stages = {
        seen: Stage.SEEN,
        hidden: Stage.NOT_OFFERED,
        disliked: Stage.DISLIKED,
        excluded: Stage.EXCLUDED,
        filtered: Stage.FILTER,
    }
    assert {item: absence(model.recommender, request, item).stage for item in stages} == stages
