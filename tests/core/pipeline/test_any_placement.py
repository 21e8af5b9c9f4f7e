"""The promises that every list keeps, under random mixes of a placement's settings and rules."""

import math
import random
from collections import Counter
from dataclasses import replace
from functools import cache

import pytest
import tomlkit

from nearkin import Shelf
from nearkin.data.candidate_list import CandidateList
from nearkin.placements.placements import parse_placements
from nearkin.query.request import Request
from random_shops import EVERYTHING, USERS, Shop, trained

SHELVES = ["for-you", *map(str, Shelf)]
NOW = 1_800_000_000
CONDITIONS = {
    **{f"brand=b{n}": lambda own, n=n: own["brand"] == f"b{n}" for n in range(7)},
    "brand!=b1": lambda own: own["brand"] != "b1",
    "price=..30": lambda own: own["price"] <= 30,
    "price=50..": lambda own: own["price"] >= 50,
    "price=97..": lambda own: own["price"] >= 97,
    "price=500..": lambda own: False,
}
# What a rule may add, and whether it then applies at NOW in Germany.
LIMITS = [
    *[({}, True)] * 4,
    ({"from": "2027-01-01", "until": "2027-02-01T00:00:00Z"}, True),
    ({"until": "2026-12-31"}, False),
    ({"from": "2028-01-01"}, False),
    ({"when": {"country": ["de", "AT"]}}, True),
    ({"when": {"country": "FR"}}, False),
]


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    @cache
    def opened(ranker):
        shop = Shop(trained(ranker), tmp_path_factory.mktemp("log"))
        shop.go_on(random.Random(0))
        return shop

    return opened


class Case:
    """A random placement and a random request, beside what plain Python expects of their list."""

    def __init__(self, shop, chance):
        self.shop = shop
        self.table = {
            "shelf": chance.choice(SHELVES),
            "filter": chance.sample(sorted(CONDITIONS), chance.choice([0, 0, 1])),
            "fallback": chance.sample(SHELVES, chance.choice([0, 0, 1, 2])),
            "rules": [],
        }
        if chance.random() < 0.4:
            self.table["cap"] = f"brand={chance.choice([1, 3, 40])}"
        if chance.random() < 0.2:
            self.table["diversity"] = chance.random()
        self.running = []
        for rule in self._random_rules(chance):
            limits, applies = chance.choice(LIMITS)
            self.table["rules"].append(rule | limits)
            self.running += [rule] * applies

        shelf = None if self.table["shelf"] == "for-you" else Shelf(self.table["shelf"])
        asked = replace(shop.random_request(chance, shelf), shelf=None, context={"Country": "DE"})
        placements = parse_placements(tomlkit.dumps({"placements": {"here": self.table}}))
        self.request = placements.applied(asked, "here", k=asked.k, at=NOW)

    def _random_rules(self, chance):
        shop = self.shop
        awkward = [*shop.hidden, *shop.disliked["u2"], *shop.disliked["u3"], *shop.owned["u1"]]
        pinned = [*shop.some_items(chance, 4), *chance.sample(sorted(awkward), 2), "unknown"]
        conditions = sorted(CONDITIONS)
        rules = [
            {"pin": chance.choice(pinned), "position": chance.choice([1, 2, 2, 5, 11, 70, 1000])}
            for _ in range(chance.choice([0, 2, 6]))
        ]
        rules += [
            {"promote": chance.choice(conditions), "share": chance.choice([0.05, 0.25, 0.33])}
            for _ in range(chance.choice([0, 1, 1, 3]))
        ]
        rules += [
            {"boost": chance.choice(conditions), "factor": chance.choice([0.01, 0.5, 3])}
            for _ in range(chance.choice([0, 1, 3]))
        ]
        chance.shuffle(rules)
        return rules

    def meeting(self, items, *conditions):
        attributes = self.shop.attributes
        return [i for i in items if all(CONDITIONS[text](attributes[i]) for text in conditions)]

    def on_shelf(self, name, **changes):
        request = self.request
        if name in ("together", "similar") and not request.history:
            return set()
        if request.shelf in (Shelf.TOGETHER, Shelf.SIMILAR):
            changes["exclude"] = [*request.exclude, *request.history]
        shelf = None if name == "for-you" else Shelf(name)
        qualifying = self.shop.qualifying(replace(request, shelf=shelf, **changes))
        return set(self.meeting(qualifying, *self.table["filter"]))

    def pins(self):
        """The item at each position, from 0."""
        shelf = self.table["shelf"]
        if shelf == "new":
            allowed = self.on_shelf("for-you", include_seen=False)
        else:
            allowed = self.on_shelf(
                "for-you", include_seen=shelf == "again" or self.request.include_seen
            )
        pins = {}
        for rule in self.running:
            if rule.get("pin") in allowed and rule["pin"] not in pins.values():
                free = (place for place in range(rule["position"] - 1, 2000) if place not in pins)
                pins[next(free)] = rule["pin"]
        return pins

    def qualifying(self):
        shelves = [self.table["shelf"], *self.table["fallback"]]
        return set(self.pins().values()).union(*map(self.on_shelf, shelves))

    def brands(self, items):
        return Counter(self.shop.attributes[item]["brand"] for item in items)


@pytest.fixture(params=[False, True], ids=["method", "ranker"])
def cases(opened, request):
    shop = opened(request.param)
    return lambda seeds: (Case(shop, random.Random(seed)) for seed in seeds)


def test_a_list_holds_all_that_qualify_once_and_nothing_else(cases):
    for case in cases(range(120)):
        whole = case.shop.answer(case.request, k=EVERYTHING).items
        qualifying = case.qualifying()
        assert len(set(whole)) == len(whole), case.table
        assert set(whole) <= qualifying, case.table

        expected = case.brands(qualifying)
        if case.request.cap:
            pinned = case.brands(case.pins().values())
            for brand, count in expected.items():
                expected[brand] = max(min(count, case.request.cap.most), pinned[brand])
        assert case.brands(whole) == expected, case.table


def test_two_pages_equal_one_list(cases):
    for case in cases(range(1000, 1080)):
        k = case.request.k
        first = case.shop.answer(case.request)
        second = case.shop.answer(case.request, offset=k)
        whole = case.shop.answer(case.request, k=EVERYTHING)
        assert first.items + second.items == whole.items[: 2 * k], case.table
        assert first.scores + second.scores == whole.scores[: 2 * k], case.table
        if case.request.explain:
            assert first.rules + second.rules == whole.rules[: 2 * k], case.table


def test_pins_stand_where_they_should_and_a_promotion_has_its_share(cases):
    checked = Counter()
    for case in cases(range(2000, 2120)):
        whole = case.shop.answer(case.request, k=EVERYTHING).items
        pins = case.pins()
        last_unpinned = max(
            (n for n, item in enumerate(whole) if item not in pins.values()), default=0
        )
        for place, item in pins.items():
            assert item in whole, case.table
            if place < last_unpinned:
                assert whole[place] == item, case.table
                checked["pins"] += 1

        for rule in [rule for rule in case.running if "promote" in rule][:1]:
            if pins or case.request.cap:
                continue
            available = len(case.meeting(whole, rule["promote"]))
            for k in range(1, min(len(whole), 60)):
                due = min(math.ceil(round(rule["share"] * k, 6)), available)
                assert len(case.meeting(whole[:k], rule["promote"])) >= due, case.table
            checked["shares"] += 1
    assert min(checked["pins"], checked["shares"]) >= 10


def test_a_list_is_the_same_in_a_batch_as_alone(cases):
    for case in cases(range(3000, 3010)):
        requests = [replace(case.request, user=user, k=12) for user in USERS]
        together = case.shop.model.recommender.recommend(requests)
        assert [one.items for one in together] == [case.shop.answer(one).items for one in requests]


def test_a_callers_candidates_follow_the_rules_and_are_never_added_to(opened):
    shop = opened(False)
    offered = sorted(set(shop.attributes) - shop.hidden)
    first, second, pinned, outside = offered[:4]
    rules = [{"pin": outside, "position": 1}, {"pin": pinned, "position": 2}]
    rules += [{"promote": "price=500..", "share": 0.5}]
    table = {"rules": rules, "fallback": ["trending"], "attributes": ["brand"]}
    placements = parse_placements(tomlkit.dumps({"placements": {"here": table}}))
    asked = Request(candidates=CandidateList([first, "unknown", second, pinned]))
    answer = shop.answer(placements.applied(asked, "here"))
    assert answer.items == [first, pinned, "unknown", second]
    assert answer.attributes[1:3] == [{"brand": shop.attributes[pinned]["brand"]}, {}]
