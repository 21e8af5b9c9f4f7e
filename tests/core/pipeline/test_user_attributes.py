"""What a table of users does to lists."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

import nearkin
from members import MEMBERS, club, shelves_of
from nearkin import Catalog, InputError, Vocabulary
from nearkin.data.sharding import share_of
from nearkin.distributed.assembly import assembled
from nearkin.pipeline.recommender import Recommender
from nearkin.plugin.registry import Registry
from nearkin.query.filters import Equal, Not, Range
from nearkin.query.request import Request
from nearkin.shelves.attribute_fit import fit_attribute_lifts
from nearkin.training.recipe import PluginChoice, Recipe
from nearkin.training.train import train_model
from ranks import on_ranks

LOG, TABLE = club()
NEW = TABLE[MEMBERS:].to_pylist()


@pytest.fixture(scope="module")
def model():
    return nearkin.train(LOG, "popular", users=TABLE)


def with_table(table):
    table = table.sort_by("member")
    users = Catalog(Vocabulary(table["member"].combine_chunks()), table.drop_columns("member"))
    return replace(nearkin.read(LOG), user_table=users)


def test_a_user_without_events_gets_what_such_users_take(model):
    for user in NEW:
        shelves = shelves_of(model.recommend(user["member"], 25).items)
        assert shelves & {"DE", "FR", "JP"} == {user["country"]}
        if abs(user["age"] - 50) > 8:
            assert shelves & {"old", "young"} == {"old" if user["age"] > 50 else "young"}


def test_pages_and_filters_hold_for_such_a_user(model):
    user = NEW[0]["member"]
    whole = model.recommend(user, 60).items
    assert len(whole) == 60
    assert model.recommend(user, 10, offset=25).items == whole[25:35]
    assert set(model.recommend(user, only=["JP1", "FR2"]).items) == {"JP1", "FR2"}


def test_the_popular_arm_and_an_unknown_user_get_the_plain_chart(model):
    [popular] = model.recommender.popular([Request(NEW[0]["member"])])
    assert popular.items == model.recommend("stranger").items == model.recommend().items


def test_only_attributes_that_predict_taste_are_kept(model):
    assert model.trained.attribute_lifts.attributes == ["age", "country"]
    assert model.user_attributes("m1")["sign"] == TABLE["sign"][1].as_py()


def test_noise_changes_no_list():
    rng = np.random.default_rng(1)
    noise = {f"noise{size}": rng.integers(0, size, len(TABLE)) for size in (2, 5, 20, 50, 1000)}
    noisy = nearkin.train(LOG, "popular", users=pa.table({"member": TABLE["member"], **noise}))
    assert noisy.trained.attribute_lifts is None
    assert noisy.recommend(NEW[0]["member"]).items == noisy.recommend().items


def test_an_attribute_that_repeats_another_does_not_count_twice():
    def lifts(table):
        fitted = fit_attribute_lifts(with_table(table))
        return fitted.profile({"country": "DE", "land": "DE"}).lifts(np.arange(10))

    once = TABLE.select(["member", "country"])
    assert lifts(once.append_column("land", TABLE["country"])) == pytest.approx(lifts(once), 0.05)


def test_a_date_of_birth_serves_as_an_age():
    born = [f"{2026 - age}-03-{1 + age % 28:02}" for age in TABLE["age"].to_pylist()]
    model = nearkin.train(LOG, "popular", users={"member": TABLE["member"], "born": born})
    oldest = max(NEW, key=lambda user: user["age"])
    assert shelves_of(model.recommend(oldest["member"], 10).items) <= {"old", "all"}


def test_the_ranker_learns_from_them():
    """Each user's last item is their team's, and for most of them no earlier one is."""
    rng = np.random.default_rng(0)
    teams = rng.integers(0, 8, 1500)
    rows = []
    for user, team in enumerate(teams):
        first = f"team{team}-{rng.integers(8)}" if user % 3 == 0 else f"other{rng.integers(8)}"
        taken = first, f"common{rng.integers(8)}", f"team{team}-{rng.integers(8)}"
        rows += [{"user": user, "item": item, "step": step} for step, item in enumerate(taken)]
    events = nearkin.read(pa.Table.from_pylist(rows), order="step")
    table = {"user": np.arange(len(teams)), "team": teams}
    plain = nearkin.train(events, "als", ranker=True, dim=4)
    helped = nearkin.train(events, "als", ranker=True, dim=4, users=table)
    assert helped.manifest.mattered["user attributes"] > 0.2
    assert helped.manifest.metrics.lead > plain.manifest.metrics.lead + 0.05


def test_a_filter_finds_trained_users_and_others(model):
    attributes = model.recommender.state.users.attributes
    users = np.array(list(model.trained.graph.users))
    germans = users[attributes.trained_matching(Equal("country", "DE"))]
    assert set(germans) == {f"m{number}" for number in range(0, MEMBERS, 3)}
    asked = ["m0", "m1", f"m{MEMBERS}", "stranger"]
    assert attributes.matching(Equal("country", "DE"), asked).tolist() == [True, False, True, False]
    assert attributes.matching(Not(Range("age", 0)), asked).tolist() == [False, False, False, True]
    with pytest.raises(InputError, match="No user has the attribute county"):
        attributes.trained_matching(Equal("county", "DE"))


def test_several_ranks_fit_what_one_does():
    log = with_table(TABLE.select(["member", "country", "sign"]))
    alone = fit_attribute_lifts(log)
    for shared in on_ranks(2, lambda ranks: fit_attribute_lifts(share_of(log, ranks).aligned())):
        assert shared.terms == alone.terms
        assert shared.weights == pytest.approx(alone.weights, abs=1e-5)


def test_several_ranks_train_with_the_table():
    log = with_table(TABLE)

    def work(ranks):
        recipe = Recipe(method=PluginChoice("popular"), ranks=ranks, threads=1)
        return assembled(train_model(share_of(log, ranks), recipe, Registry()).trained)

    trained, _ = on_ranks(2, work)
    [answer] = Recommender.of(trained).recommend([Request(NEW[0]["member"], 25)])
    assert shelves_of(answer.items) & {"DE", "FR", "JP"} == {NEW[0]["country"]}
