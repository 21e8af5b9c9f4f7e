"""Rare, new and unsold items in a shop whose customers keep to a range and come back to items."""

from functools import cache, partial

import numpy as np
import pandas as pd
import pytest

import nearkin
from costs import lines_of, peak_of
from logs import START
from nearkin.data.updates import Event, ItemChange
from nearkin.query.request import Request
from updates import Following

DAY = 86_400
END = START + 100 * DAY
RANGES = [
    *("lunch bag", "metal sign", "picture frame", "tea towel", "paper chain", "cake stand"),
    *("door mat", "wall clock", "jam jar", "hot bottle"),
]
CUSTOMERS = 1200  # `uN` keeps to the range N % 10
DESIGNS = 32  # of each range have sold, and as many more never have
SETS = [[f"set{kind}x-{number}" for number in range(26)] for kind in range(16)]
LETTERS = SETS[0]


def name(line, design):
    return f"{line.replace(' ', '-')}-{design}"


@cache
def purchases(collectors=0.2):
    """That share of the customers also buy a few of one set of rare items."""
    rng = np.random.default_rng(0)
    appeal = 1 / np.arange(2, DESIGNS + 2)
    rows = []
    for customer in range(CUSTOMERS):
        bought = []
        for time in np.sort(rng.integers(START, END, 12)):
            line = RANGES[customer % 10] if rng.random() < 0.7 else rng.choice(RANGES)
            item = name(line, rng.choice(DESIGNS, p=appeal / appeal.sum()))
            if bought and rng.random() < 0.3:
                item = bought[-1] if rng.random() < 0.7 else rng.choice(bought)
            bought.append(item)
            rows.append((f"u{customer}", item, time))
        if rng.random() < collectors:
            chosen = rng.choice(SETS[rng.integers(len(SETS))], 4, replace=False)
            time = rng.integers(START, END)
            rows += [(f"u{customer}", item, time + 60 * step) for step, item in enumerate(chosen)]
    return pd.DataFrame(rows, columns=["user", "item", "time"])


def products():
    rows = [(name(line, n), f"{line} style{n}x") for line in RANGES for n in range(2 * DESIGNS)]
    rows += [(item, f"{item.split('-')[0]} key ring") for items in SETS for item in items]
    return pd.DataFrame(rows, columns=["item", "title"])


@cache
def shop(collectors=0.2):
    log = purchases(collectors)
    return nearkin.train(log, items=products(), include_seen=True, budget=0, threads=1)


def test_a_history_of_rare_items_brings_the_others_of_their_kind():
    assert set(shop().similar(LETTERS[0]).items) < set(LETTERS)
    for first in range(0, 24, 3):
        listed = shop().recommend(history=LETTERS[first : first + 3], include_seen=False).items
        assert len(set(listed) & set(LETTERS)) >= 5


def test_a_model_of_repeats_does_not_fill_its_discoveries_with_what_never_sold():
    lists = [shop().recommend(f"u{number}", include_seen=False).items for number in range(60)]
    assert np.isin(lists, purchases().item.unique()).mean() >= 0.9


@pytest.mark.parametrize("repeats", [True, False])
def test_nor_does_the_model_of_a_small_log(repeats):
    log = purchases()
    log = log[log.user.isin([f"u{number}" for number in range(CUSTOMERS // 2)])]
    model = nearkin.train(log, items=products(), include_seen=repeats, budget=0, threads=1)
    lists = [model.recommend(f"u{number}", include_seen=False).items for number in range(60)]
    assert np.isin(lists, log.item.unique()).mean() >= 0.9


def test_a_new_product_that_sells_gets_near_the_top_for_the_buyers_of_its_range(tmp_path):
    model = Following(shop(), tmp_path)
    model.log.upsert([ItemChange("festive", {"title": "lunch bag christmas design"})])
    fans = [f"u{number}" for number in range(0, CUSTOMERS, 10)]
    buyers = [*fans[10:], *(f"u{number}" for number in range(1, 500, 10))]
    model.log.record([Event(user, "festive", time=END + 600 * n) for n, user in enumerate(buyers)])
    lists = [model.recommend(fan, 1000, include_seen=False).items for fan in fans[:10]]
    assert np.median([listed.index("festive") for listed in lists]) < 5


def test_people_go_back_to_an_item_that_only_the_table_knows_as_to_a_trained_one(tmp_path):
    model = Following(shop(collectors=0), tmp_path)  # nobody goes back to an item of a set

    def share_first(designs):
        firsts = []
        for item in [name(line, design) for line in RANGES for design in designs]:
            model.log.record([Event(f"fan of {item}", item, time=END)])
            firsts.append(model.recommend(f"fan of {item}").items[0] == item)
        return np.mean(firsts)

    trained = share_first(range(DESIGNS - 4, DESIGNS))
    assert trained > 0.6
    assert share_first(range(DESIGNS, DESIGNS + 4)) > trained - 0.15


def heavy_user(events, folder):
    model = Following(shop(), folder)
    items = np.random.default_rng(0).choice(products().item, events)
    model.log.record([Event("heavy", item, time=END + n) for n, item in enumerate(items)])
    return model


def test_many_lists_for_a_user_of_very_many_events_cost_as_for_one_of_many(tmp_path_factory):
    peaks = []
    lines = []
    for events in 5000, 50_000:
        recommender = heavy_user(events, tmp_path_factory.mktemp("log")).recommender
        recommender.recommend([Request("heavy")])
        work = partial(recommender.recommend, [Request("heavy")] * 64)
        peaks.append(peak_of(work))
        lines.append(lines_of(work))
    assert peaks[1] < 1.5 * peaks[0]
    assert lines[1] < 1.2 * lines[0]


@pytest.mark.parametrize("item", ["unknown{}", "tea-towel-{}"])
def test_one_more_event_costs_the_same_after_thousands_on_new_items(item, tmp_path_factory):
    lines = []
    peaks = []
    for count in 300, 3000:
        model = Following(shop(), tmp_path_factory.mktemp("log"))
        names = [item.format(DESIGNS + number) for number in range(count + 3)]
        if item.startswith("tea"):
            model.log.upsert([ItemChange(one, {"title": "tea towel"}) for one in names])
        model.log.record([Event("newcomer", one) for one in names[:count]])

        def one_more(model=model, names=names):
            model.log.record([Event("newcomer", names.pop())])
            model.recommend("newcomer")

        one_more()
        lines.append(lines_of(one_more))
        peaks.append(peak_of(one_more))
    assert lines[1] < 1.3 * lines[0]
    assert peaks[1] < peaks[0] + 2700 * 1000  # bytes for each further item
    first = model.recommend("u1").items[0]
    model.log.upsert([ItemChange(first, hidden=True)])
    assert first not in model.recommend("u1").items
