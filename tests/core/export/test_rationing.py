"""Lists in which no item goes to more than so many users."""

from functools import cache

import pandas as pd
import pytest

import nearkin
from logs import planted
from methods import Svd
from nearkin import Cap, Equal, InputError
from nearkin.export.lists import write_recommendations
from nearkin.pipeline.recommender import Recommender
from nearkin.plugin.run import quiet
from nearkin.query.request import Request
from ranks import on_ranks

BRANDS = {f"i{number}": f"brand{number % 5}" for number in range(60)}


@cache
def model(method):
    table = pd.DataFrame({"item": BRANDS.keys(), "brand": BRANDS.values()})
    return nearkin.train(planted(120, 60, events=8), method or Svd(), items=table)


@pytest.fixture
def lists(tmp_path):
    def lists(model, most, **request):
        path = tmp_path / "lists.parquet"
        users = model.recommender.state.user_ids()
        asked = Request(**request)
        write_recommendations(path, model.recommender, users, asked, quiet, 2, max_per_item=most)
        return pd.read_parquet(path)

    return lists


@pytest.mark.parametrize("method", [None, "popular"])
@pytest.mark.parametrize("most", [10, 11, 18])  # at 10, every place of every item is needed
def test_everyone_gets_a_full_list_of_unseen_items_within_the_limit(lists, method, most):
    made = lists(model(method), most, k=5)
    assert made.item.value_counts().max() == most
    assert len(made.drop_duplicates(["user", "item"])) == 120 * 5
    for user, own in made.groupby("user"):
        assert own["rank"].tolist() == [1, 2, 3, 4, 5]
        assert own.score.is_monotonic_decreasing
        assert not set(own.item) & set(model(method).recommender.history(user))


def test_a_limit_that_no_item_reaches_changes_nothing(lists):
    plain = lists(model(None), None, k=5)
    assert lists(model(None), plain.item.value_counts().max(), k=5).equals(plain)


def test_an_item_goes_to_those_who_rank_it_highest(lists):
    plain = lists(model(None), None, k=3)
    firsts = plain[plain["rank"] == 1]
    made = lists(model(None), 8, k=3)
    for item, wishes in firsts.groupby("item"):
        assert set(wishes.nlargest(8, "score").user) <= set(made.user[made.item == item])


def test_users_whose_wishes_are_all_taken_are_asked_again(lists):
    many = nearkin.train(planted(60, 600, events=40), "popular")
    made = lists(many, 1, k=5)
    assert (len(made), made.item.nunique()) == (300, 300)


def test_where_items_are_very_scarce_each_user_is_asked_about_once(lists, monkeypatch):
    crowd = nearkin.train(planted(1100, 600, events=8), "popular")
    asked = []
    recommend_each = Recommender.recommend_each

    def counted(self, users, *arguments, **named):
        asked.extend(users)
        return recommend_each(self, users, *arguments, **named)

    monkeypatch.setattr(Recommender, "recommend_each", counted)
    made = lists(crowd, 8, k=3)
    assert (len(made.drop_duplicates(["user", "item"])), made.item.value_counts().max()) == (
        3300,
        8,
    )
    assert len(asked) < 1.2 * 1100


def test_several_ranks_make_the_same_lists(lists, tmp_path):
    alone = lists(model(None), 12, k=5)
    recommender = model(None).recommender
    users = recommender.state.user_ids()
    path = tmp_path / "shared.parquet"

    def work(ranks):
        request = Request(k=5)
        write_recommendations(path, recommender, users, request, quiet, 1, ranks, max_per_item=12)

    on_ranks(3, work)
    assert pd.read_parquet(path).equals(alone)


def test_filters_and_caps_still_hold(lists):
    made = lists(model("popular"), 8, k=3, cap=Cap("brand", 1))
    assert len(made.assign(brand=made.item.map(BRANDS)).drop_duplicates(["user", "brand"])) == 360
    made = lists(model("popular"), 21, k=2, filter=Equal("brand", "brand0"))
    assert (len(made), set(made.item.map(BRANDS))) == (240, {"brand0"})


@pytest.mark.parametrize(
    ("most", "asked", "message"),
    [
        (9, {"k": 5}, "Raise it to 10 or more"),
        (19, {"k": 2, "filter": Equal("brand", "brand0")}, "too few items are left"),
        (50, {"offset": 10}, "takes no --offset"),
    ],
)
def test_a_limit_that_cannot_be_met_leaves_no_file(lists, tmp_path, most, asked, message):
    with pytest.raises(InputError, match=message):
        lists(model("popular"), most, **asked)
    assert not list(tmp_path.iterdir())
