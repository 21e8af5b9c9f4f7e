"""The promises that every list keeps, under random mixes of requests, events and upserts."""

import random
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

import nearkin
from logs import log_of, routes, rows_of
from nearkin import Effect, Equal, Not, Range, Shelf
from nearkin.data.updates import Event, ItemChange
from nearkin.query.request import Request
from nearkin.ranking.ranker import Ranker
from updates import Following

SOLD = 420  # items, which are more than any head holds
EVERYTHING = 1000
ROWS = rows_of(routes(500, SOLD))
ROWS += [(user, item, weight, time + 30) for user, item, weight, time in ROWS[::3]]
USERS = ["u0", "u1", "u2", "u3", "newcomer", "nobody"]
TRAINED = {item for _, item, *_ in ROWS}
UNSOLD = "i450"

every_shelf = pytest.mark.parametrize("shelf", [None, *Shelf])


def attributes_of(number):
    title = f"line{number // 6}x colour{number % 5}x"
    return {"title": title, "brand": f"b{number % 7}", "price": float(number % 100)}


TABLE = {f"i{number}": attributes_of(number) for number in range(SOLD + 40)}


@cache
def trained(ranker):
    items = pd.DataFrame([{"item": item, **own} for item, own in TABLE.items()])
    model = nearkin.train(log_of(*ROWS), items=items, ranker=ranker, dim=16, budget=0, threads=1)
    assert (model.trained.ranker is not None) == ranker
    assert model.trained.index.exact
    return model


class Shop:
    """A model that follows a log, beside what plain Python knows of that log."""

    def __init__(self, model, folder):
        self.model = Following(model, folder)
        self.attributes = dict(TABLE)
        self.hidden = set()
        self.disliked = defaultdict(set)
        self.owned = defaultdict(set)
        for user, item, *_ in ROWS:
            self.owned[user].add(item)

    def go_on(self, chance):
        for number in chance.sample(range(len(TABLE) + 100), 80):
            self.attributes[f"i{number}"] = attributes_of(chance.randrange(SOLD))
        self.hidden = set(chance.sample(sorted(self.attributes), 60))
        self.model.log.upsert(
            [
                ItemChange(item, own, hidden=item in self.hidden)
                for item, own in self.attributes.items()
                if own is not TABLE.get(item) or item in self.hidden
            ]
        )
        events = []
        for user in USERS[1:-1]:
            for item in self.some_items(chance, 12):
                effect = Effect.LIKE
                if user in ("u2", "u3") and item not in self.owned[user] and chance.random() < 0.4:
                    effect = Effect.DISLIKE
                (self.disliked if effect else self.owned)[user].add(item)
                events.append(Event(user, item, effect=effect))
        self.model.log.record(events)

    def some_items(self, chance, count):
        return chance.sample(sorted(self.attributes), count)

    def answer(self, request, **changes):
        return self.model.recommender.recommend([replace(request, **changes)])[0]

    def random_request(self, chance, shelf):
        def sometimes(value, otherwise=None):
            return value if chance.random() < 0.35 else otherwise

        needs_history = shelf in (Shelf.TOGETHER, Shelf.SIMILAR)
        history = self.some_items(chance, chance.randint(1, 3))
        boosts = [(random_filter(chance), chance.choice([0.01, 0.5, 3, 1e4])) for _ in range(3)]
        return Request(
            chance.choice(USERS),
            chance.choice([1, 10, 60, 150]),
            history=history if needs_history else sometimes(history, ()),
            exclude=sometimes(self.some_items(chance, 100), ()),
            only=sometimes(self.some_items(chance, chance.choice([0, 5, 300]))),
            filter=sometimes(random_filter(chance)),
            include_seen=sometimes(True),
            diversity=sometimes(chance.random(), 0),
            cap=sometimes(("brand", chance.choice([1, 40]))),
            boosts=boosts[: chance.choice([0, 0, 1, 3])],
            explain=sometimes(True, False),
            shelf=shelf,
        )

    def qualifying(self, request):
        seen = self.owned[request.user] | set(request.history)
        items = self.on_shelf(request, seen) - self.hidden - self.disliked[request.user]
        if request.shelf is Shelf.NEW or not (request.include_seen or request.shelf is Shelf.AGAIN):
            items -= seen
        if request.only is not None:
            items &= set(request.only)
        items -= set(request.exclude)
        return {item for item in items if meets(self.attributes[item], request.filter)}

    def on_shelf(self, request, seen):
        everything = set(self.attributes)
        match request.shelf:
            case Shelf.AGAIN:
                return seen
            case Shelf.TOGETHER:
                return everything - set(request.history)
            case Shelf.NEW:
                arrivals = set(self.answer(Request(k=EVERYTHING, shelf=Shelf.NEW)).items)
                assert arrivals >= everything - TRAINED - self.hidden
                return arrivals
            case Shelf.SIMILAR:  # an item without users needs a word in common with a seed
                plain = Request(k=EVERYTHING, history=request.history, shelf=Shelf.SIMILAR)
                comparable = set(self.answer(plain).items)
                assert comparable >= TRAINED - self.hidden - set(request.history)
                return comparable - set(request.history)
        return everything


def random_filter(chance):
    brand = Equal("brand", f"b{chance.randrange(7)}")
    return chance.choice([brand, Not(brand), Range("price", chance.choice([10, 50, 98]))])


def meets(attributes, condition):
    match condition:
        case Equal(name, value):
            return attributes[name] == value
        case Range(name, minimum):
            return attributes[name] >= minimum
        case Not(inner):
            return not meets(attributes, inner)
    return True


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
