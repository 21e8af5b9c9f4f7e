"""What a view is worth beside a purchase."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import nearkin
from nearkin.data.updates import Event
from updates import Following


@cache
def clicks():
    """Views are at random. A purchase is of the item after the user's last, or of a carted one."""
    rng, rows = np.random.default_rng(0), []
    for user in range(900):
        item, events = rng.integers(120), []
        for _ in range(4):
            events += [(n, "view") for n in rng.integers(120, size=rng.integers(1, 4))]
            item = (item + 1) % 120
            if rng.random() < 0.3:
                events.insert(-1, (item := rng.integers(120), "cart"))
            events.append((item, "buy"))
        rows += [(f"u{user}", f"i{n}", kind, step) for step, (n, kind) in enumerate(events)]
    return pd.DataFrame(rows, columns=["user", "item", "event", "step"])


@cache
def model():
    return nearkin.train(nearkin.read(clicks(), order="step", goal="buy"), threads=1, budget=0)


def test_the_ranker_tells_a_purchase_from_a_view_and_foretells_the_goal(tmp_path):
    live, firsts = Following(model(), tmp_path), []
    for n in range(0, 100, 5):
        typed = (n, "buy"), (n + 10, "view"), (n + 15, "view")
        live.log.record([Event(f"v{n}", f"i{item}", type=kind) for item, kind in typed])
        firsts.append(live.recommend(f"v{n}").items[0] == f"i{n + 1}")
        live.log.record(
            [Event(f"v{n}", f"i{n + 7}", type="cart"), Event(f"v{n}", "i119", type="view")]
        )
        firsts.append(live.recommend(f"v{n}").items[0] == f"i{n + 7}")
    assert np.mean(firsts) >= 0.85


def test_between_visits_a_list_keeps_to_the_taste_though_each_purchase_followed_its_view():
    rng, rows = np.random.default_rng(0), []
    for user in range(600):
        for start in np.sort(rng.uniform(1.7e9, 1.72e9, 4)):
            viewed = user % 8 * 20 + rng.choice(20, 3, replace=False)
            events = [*((item, "view") for item in viewed), (viewed[-1], "buy")]
            rows += [(user, *event, start + 60 * step) for step, event in enumerate(events)]
    log = nearkin.read(pd.DataFrame(rows, columns=["user", "item", "event", "time"]), goal="buy")
    trained = nearkin.train(log, threads=1, budget=0)
    aisles = [np.array(trained.recommend(str(user), 10).items, int) // 20 for user in range(8)]
    assert np.mean(aisles == np.arange(8)[:, None]) >= 0.95


def test_with_a_goal_only_its_events_count_as_having_an_item():
    own = clicks().query("user == 'u1'")
    bought = set(own.item[own.event == "buy"])
    offered = model().recommend("u1", 999, history=["i3"]).items
    assert set(clicks().item) - set(offered) == bought | {"i3"}
    assert set(model().recommend("u1", 999, shelf="again").items) == bought


def test_a_goal_must_be_in_the_data():
    with pytest.raises(nearkin.InputError, match=r"purchase.*--goal.*view.*buy.*cart"):
        nearkin.read(clicks(), goal="purchase")
    with pytest.raises(nearkin.InputError, match="no event column"):
        nearkin.read(clicks().drop(columns="event"), goal="buy")
