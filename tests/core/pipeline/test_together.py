"""What one visitor, and what one item of a cart, can do to the shelf `together`."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import nearkin

ITEMS = [f"i{number}" for number in range(100)]
START = 1_700_000_000
DAY = 86_400


def visits_of(user, baskets, first, apart):
    """Events without a basket column, as a browser records them."""
    return [
        (user, item, first + apart * visit + second)
        for visit, basket in enumerate(baskets)
        for second, item in enumerate(basket)
    ]


def trained(rows):
    return nearkin.train(pd.DataFrame(rows, columns=["user", "item", "time"]), "popular")


@cache
def shop():
    """Low numbers sell best, and each even item goes with the next."""
    rng = np.random.default_rng(0)
    odds = 1 / np.arange(2, 52)
    rows = []
    for user in range(400):
        baskets = []
        for _ in range(rng.integers(1, 5)):
            evens = 2 * rng.choice(50, 2, replace=False, p=odds / odds.sum())
            partners = evens[rng.random(2) < 0.6] + 1
            baskets.append([ITEMS[number] for number in [*evens, *partners]])
        rows += visits_of(f"u{user}", baskets, START + user * 3600, 7 * DAY)
    return rows


def all_scores(model):
    """(the one item of a cart, a companion)"""
    scores = np.zeros((len(ITEMS), len(ITEMS)))
    for row, item in enumerate(ITEMS):
        answer = model.recommend(k=len(ITEMS), history=[item], shelf="together")
        scores[row, [ITEMS.index(other) for other in answer.items]] = answer.scores
    return scores


@cache
def usual_scores():
    return all_scores(trained(shop()))


def movement(visitor_events):
    return np.abs(all_scores(trained(shop() + visitor_events)) - usual_scores())


def random_baskets(count, size):
    rng = np.random.default_rng(1)
    return [rng.choice(ITEMS, size, replace=False).tolist() for _ in range(count)]


BOTS = {  # each has 2,000 events
    "one pair": [["i0", "i99"]] * 1000,
    "one item beside every other": [["i99", ITEMS[number % 99]] for number in range(1000)],
    "any pairs": random_baskets(1000, 2),
    "large visits": random_baskets(40, 50),
    "one item a visit": random_baskets(2000, 1),
}


@pytest.mark.parametrize("first", [START, START + 50 * DAY], ids=["backdated", "lately"])
@pytest.mark.parametrize("bot", BOTS)
def test_a_visitor_with_2000_events_moves_it_no_more_than_one_customer(bot, first):
    ordinary = movement(visits_of("visitor", [["i0", "i99"], *random_baskets(2, 4)], first, DAY))
    moved = movement(visits_of("visitor", BOTS[bot], first, 2000))
    assert moved.max() <= ordinary.max()
    assert moved.sum() <= ordinary.sum()


def test_a_pair_that_one_customer_repeats_counts_once():
    def score_after(repeats):
        events = visits_of("visitor", [["i98", "i50"]] * repeats, START, DAY)
        model = trained(shop() + events)
        return model.recommend(history=["i98"], only=["i50"], shelf="together").scores[0]

    assert 0 < score_after(repeats=5) <= score_after(repeats=1)


def test_a_visitor_who_opens_one_page_a_visit_does_not_turn_the_shelf_off():
    few_customers = [row for row in shop() if int(row[0][1:]) < 15]
    model = trained(few_customers + visits_of("bot", BOTS["one item a visit"], START, 2000))
    assert model.recommend(history=["i0"], shelf="together").items[0] == "i1"


def test_each_item_of_a_cart_has_a_say():
    rng = np.random.default_rng(0)
    bags = [f"bag{number}" for number in range(10)]
    baskets = [rng.choice(bags, 7, replace=False).tolist() for _ in range(150)]
    for kind in "jam", "chain":
        family = [f"{kind}{number}" for number in range(6)]
        baskets += [rng.choice(family, 2, replace=False).tolist() for _ in range(60)]
    rows = [
        row
        for user, basket in enumerate(baskets)
        for row in visits_of(f"buyer{user}", [basket], START + user * 3600, DAY)
    ]
    answer = trained(shop() + rows).recommend(
        k=8, history=["jam0", "chain0", "bag0"], shelf="together"
    )
    kinds = [item[:-1] for item in answer.items]
    assert min(kinds.count(kind) for kind in ("jam", "chain", "bag")) >= 1
