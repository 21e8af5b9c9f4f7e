"""A shop whose events, upserts and requests are random, and what its lists may hold."""

from collections import defaultdict
from dataclasses import replace
from functools import cache

import pandas as pd

import nearkin
from logs import log_of, routes, rows_of
from nearkin import Effect, Equal, Not, Range, Shelf
from nearkin.data.updates import Event, ItemChange
from nearkin.query.request import Request
from updates import Following

SOLD = 420  # items, which are more than any head holds
EVERYTHING = 1000
ROWS = rows_of(routes(500, SOLD))
ROWS += [(user, item, weight, time + 30) for user, item, weight, time in ROWS[::3]]
USERS = ["u0", "u1", "u2", "u3", "newcomer", "nobody"]
TRAINED = {item for _, item, *_ in ROWS}
UNSOLD = "i450"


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
