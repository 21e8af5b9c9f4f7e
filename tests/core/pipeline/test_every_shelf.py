"""The promises that every list keeps, under random mixes of requests, events and upserts."""

import random
from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import nearkin
from nearkin import Equal, Range, Shelf
from nearkin.data.updates import ItemChange
from nearkin.query.request import Request
from nearkin.ranking.ranker import Ranker
from random_shops import (
    EVERYTHING,
    UNSOLD,
    Shop,
    meets,
    trained,
)
from updates import Following

every_shelf = pytest.mark.parametrize("shelf", [None, *Shelf])


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    @cache
    def opened(ranker, has_gone_on):
        shop = Shop(trained(ranker), tmp_path_factory.mktemp("log"))
        if has_gone_on:
            shop.go_on(random.Random(0))
        return shop

    return opened


@pytest.fixture(params=[False, True], ids=["as trained", "later"])
def has_gone_on(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["no ranker", "ranker"])
def shop(request, has_gone_on, opened):
    return opened(request.param, has_gone_on)


@pytest.fixture
def rankings(monkeypatch):
    """The candidates of each run of the ranker."""
    runs = []
    probabilities = Ranker.probabilities

    def recording(ranker, candidates, *arguments):
        runs.append(candidates.items)
        return probabilities(ranker, candidates, *arguments)

    monkeypatch.setattr(Ranker, "probabilities", recording)
    return runs


@every_shelf
def test_a_list_holds_all_that_qualifies_and_its_pages_fit_together(shop, shelf, rankings):
    chance = random.Random(str(shelf))
    for _ in range(25):
        request = shop.random_request(chance, shelf)
        qualifying = shop.qualifying(request)
        rankings.clear()
        whole = shop.answer(request, k=EVERYTHING).items
        assert len(rankings) <= 1, request
        assert len(whole) == len(set(whole)), request
        assert set(whole) <= qualifying, request

        most = request.cap.most if request.cap else EVERYTHING
        brands = Counter(shop.attributes[item]["brand"] for item in qualifying)
        room = {brand: min(count, most) for brand, count in brands.items()}
        assert Counter(shop.attributes[item]["brand"] for item in whole) == room, request
        for offset in 0, request.k, chance.randrange(400):
            page = shop.answer(request, offset=offset).items
            assert page == whole[offset : offset + request.k], request


@every_shelf
def test_a_batch_gives_each_request_its_own_list(shop, shelf):
    chance = random.Random(str(shelf))
    requests = [shop.random_request(chance, shelf) for _ in range(12)]
    together = shop.model.recommender.recommend(requests)
    assert [answer.items for answer in together] == [shop.answer(one).items for one in requests]


@every_shelf
def test_without_a_ranker_a_list_equals_brute_force(has_gone_on, shelf, opened):
    shop = opened(False, has_gone_on)
    chance = random.Random(str(shelf))
    for _ in range(25):
        request = replace(shop.random_request(chance, shelf), diversity=0, cap=None)
        if shop.disliked[request.user]:
            continue
        scores = scores_of_each(shop, request)
        # A boost gives an item without a score a little to multiply.
        largest_factor = np.prod([max(factor, 1) for _, factor in request.boosts])
        largest_score = max(map(abs, scores.values()), default=0) or 1
        close = {"rel": 1e-4, "abs": 2e-6 * largest_factor * largest_score}
        for item in scores:
            for condition, factor in request.boosts:
                if meets(shop.attributes[item], condition):
                    scores[item] *= factor if scores[item] > 0 else 1 / factor
        best = sorted(scores.values(), reverse=True)[: request.k]
        answer = shop.answer(request)
        assert answer.scores == pytest.approx(best, **close), request
        assert answer.scores == pytest.approx([scores[i] for i in answer.items], **close), request


def scores_of_each(shop, request):
    """Of the items that qualify, without boosts. So few at a time that nothing is searched."""
    items = sorted(shop.qualifying(request))
    scores = {}
    for start in range(0, len(items), 50):
        answer = shop.answer(
            request, only=items[start : start + 50], k=50, boosts=(), explain=False
        )
        scores.update(zip(answer.items, answer.scores, strict=True))
    return scores


def test_boosts_and_diversity_run_the_ranker_once(rankings):
    model = trained(True)
    boosts = [(Equal("brand", "b1"), 3), (Range("price", 50), 0.5), (Equal("brand", "b2"), 9)]
    rankings.clear()
    assert len(model.recommend("u1", 100, boosts=boosts, diversity=0.3)) == 100
    assert len(rankings) == 1


def test_requests_of_any_k_are_each_ranked_once_and_a_bad_one_is_found_before_any(rankings):
    recommender = trained(True).recommender
    requests = [Request(f"u{number}", k=1 + 5 * number) for number in range(32)]
    rankings.clear()
    with pytest.raises(nearkin.InputError, match="flavour"):
        recommender.recommend([*requests, Request("u1", filter=Equal("flavour", "mint"))])
    assert not rankings
    recommender.recommend(requests)
    assert len(rankings) == len(requests)


@pytest.mark.parametrize("ranker", [False, True])
@pytest.mark.parametrize("user", ["u1", "nobody"])
@pytest.mark.parametrize("shelf", [None, Shelf.TRENDING, Shelf.NEW, Shelf.TOGETHER])
def test_a_large_boost_puts_an_unsold_item_first(ranker, user, shelf, tmp_path):
    model = Following(trained(ranker), tmp_path)
    model.log.upsert([ItemChange(UNSOLD, {"brand": "ours"})])
    history = ["i1"] if shelf is Shelf.TOGETHER else []
    boosts = [(Equal("brand", "ours"), 1e9)]
    assert model.recommend(user, shelf=shelf, history=history, boosts=boosts).items[0] == UNSOLD


def test_a_large_boost_lifts_the_last_item_of_a_list(shop):
    last = shop.answer(Request("u1", EVERYTHING)).items[-1]
    title = shop.attributes[last]["title"]
    boosted = shop.answer(Request("u1", boosts=[(Equal("title", title), 1e30)])).items
    assert last in boosted[:5]


def test_hidden_items_are_no_candidates(rankings, tmp_path):
    model = Following(trained(True), tmp_path)
    hidden = model.recommend("u1", 150).items
    model.log.upsert([ItemChange(item, hidden=True) for item in hidden])
    model.recommend("u1")
    candidates = model.recommender.items.ids(rankings[-1])
    assert not set(candidates) & set(hidden)
    assert len(candidates) > 150
