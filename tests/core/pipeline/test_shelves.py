from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import nearkin
from logs import planted
from nearkin import Effect, InputError, Shelf
from nearkin.data.updates import Event, ItemChange
from nearkin.pipeline.recommender import Recommender
from nearkin.query.request import Request
from shops import DAY, grocer, orders
from updates import Following

END = orders().time.max().timestamp()


@pytest.fixture
def shop(tmp_path):
    return Following(grocer(), tmp_path)


def test_again_knows_when_an_item_is_due(shop):
    last = orders().query("item == 'soap'").groupby("user").time.max()
    ranks = {
        user: shop.recommend(user, 99, shelf="again").items.index("soap") for user in last.index
    }
    days = (last.max() - last).dt.days
    assert np.median([ranks[user] for user in days.index[days >= 17]]) <= 2
    assert np.median([ranks[user] for user in days.index[days <= 4]]) > 8
    assert set(shop.recommend("u1", 999, shelf="again").items) == set(
        shop.recommender.history("u1")
    )
    assert shop.recommend("a stranger", shelf="again").items == []


def test_again_follows_purchases_and_returns(shop):
    shop.log.record([Event("new", item, time=END) for item in ("milk", "novelty", "sauce")])
    shop.log.record([Event("new", "sauce", effect=Effect.UNDO, time=END + DAY)])
    assert set(shop.recommend("new", shelf="again").items) == {"milk", "novelty"}


def test_together_gives_complements_and_not_rivals(shop):
    answer = shop.recommend(k=12, history=["penne", "i1"], shelf="together", explain=True)
    assert (answer[0].id, answer[0].because[0]) == ("sauce", "penne")
    assert not {"fusilli", "penne", "i1"} & set(answer.items)
    own = shop.recommend("u1", 999, history=["penne"], shelf="together", include_seen=True)
    assert own.items[0] == "sauce"
    assert "penne" not in own.items


@pytest.mark.parametrize("shelf", ["together", "again"])
def test_a_dislike_lowers_nothing_that_completes_a_basket_or_is_due(shop, shelf):
    shop.log.record([Event("new", item, time=END) for item in ("milk", "sauce")])
    before = shop.recommend("new", 1, history=["penne"], shelf=shelf, include_seen=True)
    shop.log.record([Event("new", "fusilli", effect=Effect.DISLIKE, time=END)])
    assert shop.recommend("new", 1, history=["penne"], shelf=shelf, include_seen=True) == before


def test_strangers_get_what_sells_now_and_trending_is_what_rises(shop):
    items = shop.recommend(k=99).items
    assert items.index("sunscreen") < 4 < items.index("gloves")
    assert shop.recommender.score(None, items).scores == shop.recommend(k=99).scores
    assert shop.recommend(shelf="trending").items[0] == "fan"


def test_a_segment_has_its_own_taste_and_a_small_or_unknown_one_leans_on_the_whole(shop):
    everyone = shop.recommend(k=5)
    assert shop.recommend(segment=" norway").items.index("herring") < 2
    assert "herring" not in shop.recommend(k=5, segment="Spain").items
    assert shop.recommend(k=3, segment="Malta").items == everyone.items[:3]
    assert shop.recommend(k=5, segment="Atlantis") == everyone


def test_a_crowd_makes_a_trend_but_no_one_user_stray_time_or_old_event_does(shop):
    before = shop.recommend(k=3, shelf="trending").items
    for time in END + 1, END + 9000 * DAY:
        shop.log.record([Event("bot", "i3", time=time)] * 200)
    shop.log.record([Event(f"v{n}", "i4", time=END - 90 * DAY) for n in range(200)])
    assert shop.recommend(k=3, shelf="trending").items == before
    shop.log.record([Event(f"v{n}", "novelty") for n in range(200)])
    assert shop.recommend(shelf="trending").items[0] == "novelty"
    assert "novelty" in shop.recommend(k=3).items


def test_sales_do_not_depend_on_when_the_log_was_read(shop):
    rng = np.random.default_rng(0)
    for _ in range(40):
        user = f"u{rng.integers(6)}"
        if rng.random() < 0.2:
            shop.log.delete_user(user)
        shop.log.record([Event(user, f"i{n}") for n in rng.integers(35, 45, rng.integers(4))])
        if rng.random() < 0.6:
            at_once = Recommender.of(grocer().trained, shop.log.since())
            for shelf in None, Shelf.TRENDING:
                [wanted] = at_once.recommend([Request(k=200, shelf=shelf)])
                assert shop.recommend(k=200, shelf=shelf) == wanted


def test_new_is_what_has_just_arrived_and_the_user_has_not_had(shop):
    owner = orders().query("item == 'kite'").user.iloc[0]
    shop.log.upsert([ItemChange("novelty")])
    assert shop.recommend(shelf="new").items[0] == "kite"
    items = shop.recommend(owner, 99, shelf="new", include_seen=True).items
    assert "novelty" in items
    assert not {"kite", "fan", "milk"} & set(items)


@pytest.mark.parametrize("user", ["u1", None])
@pytest.mark.parametrize(
    ("item", "time"),
    [
        ("kite", "1970-01-01"),
        ("rarity", "1970-01-01"),
        ("kite", "2024-02-01"),
        ("i1", "2099-01-01"),
    ],
)
def test_one_misdated_row_changes_neither_what_is_new_nor_what_is_trending(user, item, time):
    last = orders().tail(1)
    rare = last.assign(item="rarity")
    more = pd.concat(last.assign(user=f"u{n}", item="kite") for n in range(15))
    log = pd.concat([orders(), rare, more])
    wrong = last.assign(user=user, item=item, time=pd.Timestamp(time), invoice="wrong")
    clean, model = (nearkin.train(rows, "popular") for rows in (log, pd.concat([log, wrong])))
    arrivals = clean.recommend(k=99, shelf="new").items
    assert arrivals[0] == "kite"
    assert "rarity" in arrivals
    assert set(model.recommend(k=99, shelf="new").items) == set(arrivals)
    assert model.recommend(k=2, shelf="trending").items == ["fan", "kite"]
    assert ("far outside the rest" in str(model.manifest.warnings)) == (time != "2024-02-01")


@pytest.mark.parametrize("shelf", Shelf)
def test_every_shelf_keeps_to_a_requests_limits(shop, shelf):
    shop.log.upsert([ItemChange(f"novelty{n}") for n in range(9)])
    asked = {"shelf": shelf, "history": ["penne"], "include_seen": True}
    hidden, disliked, excluded, *_ = shop.recommend("u1", **asked).items
    shop.log.upsert([ItemChange(hidden, hidden=True)])
    shop.log.record([Event("u1", disliked, effect=Effect.DISLIKE, time=END)])
    asked["exclude"] = [excluded]
    whole = shop.recommend("u1", 999, **asked).items
    assert not {hidden, disliked, excluded} & set(whole)
    assert shop.recommend("u1", 3, offset=3, **asked).items == whole[3:6]
    assert shop.recommend("u1", only=whole[1:6:2], **asked).items == whole[1:6:2]
    pages = shop.recommender.recommend_each(["u2", "nobody", "u1"], Request(**asked))
    assert shop.recommender.items.ids(pages[2].items) == whole[:10]


def test_a_shelf_that_the_data_cannot_give_is_refused(shop):
    plain = nearkin.train(planted(), "popular")
    for shelf, lack in zip(Shelf, ["repeats", "times", "times", "baskets"], strict=False):
        with pytest.raises(InputError, match=f"{shelf} needs {lack}"):
            plain.recommend("u1", shelf=shelf, history=["i1"])
    with pytest.raises(InputError, match="needs a history"):
        shop.recommend("u1", shelf="together")
    with pytest.raises(InputError, match="one of again, trending, new, together"):
        shop.recommend("u1", shelf="best")
    old = replace(plain, trained=replace(plain.trained, shelves=None))
    with pytest.raises(InputError, match="Train it again"):
        old.recommend("u1", shelf="again")


def test_baskets_without_a_user_count_too():
    guests = pd.DataFrame({"item": ["i1", "i2"] * 300, "invoice": np.arange(600) // 2})
    log = pd.concat([orders(), guests.assign(time=orders().time.max())]).astype({"invoice": str})
    model = nearkin.train(log, "popular")
    assert model.recommend(history=["i1"], shelf="together").items[0] == "i2"
    assert set(model.recommend(k=2).items) == {"i1", "i2"}
