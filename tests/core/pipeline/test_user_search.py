"""Lookalikes and audiences. In the planted log, a user's or an item's taste is its number % 6."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import nearkin
from logs import log_of, planted, rows_of
from members import club
from nearkin import Effect, Equal, InputError, NotFoundError
from nearkin.data.updates import Event
from nearkin.pipeline.recommender import Recommender
from nearkin.training import search_indexes
from updates import Following

TASTE_0 = [f"i{number}" for number in range(0, 120, 6)]
TASTE_1 = [f"i{number}" for number in range(1, 120, 6)]
END = pd.Timestamp("2024-06-01")


@cache
def in_memory():
    return nearkin.train(planted(), "popular")


def saved(model, folder):
    nearkin.save(model, folder / "store")
    return nearkin.load(folder / "store")


@pytest.fixture
def model(tmp_path):
    return Following(saved(in_memory(), tmp_path), tmp_path)


def tastes(users):
    return {int(user[1:]) % 6 for user in users}


def test_lookalikes_share_the_taste_of_one_seed_or_of_a_group(model):
    answer = model.similar_users("u1", 30)
    assert tastes(answer.items) == {1}
    assert "u1" not in answer.items
    assert answer.scores == sorted(answer.scores, reverse=True)
    group = model.similar_users(["u2", "u8", "a stranger"], 48).items
    assert set(group) == {f"u{number}" for number in range(14, 300, 6)}
    assert len(model.similar_users(["u2", "u8"], 10_000)) == 298


def test_a_score_is_the_cosine_of_the_exported_tastes(model):
    answer = model.similar_users("u1")
    _, vectors = model.recommender.user_tastes(["u1", *answer.items])
    assert answer.scores == pytest.approx(vectors[1:] @ vectors[0], abs=0.01)


def test_the_index_finds_what_scoring_every_user_finds(model):
    assert model.trained.user_index is not None
    assert model.similar_users("u1") == in_memory().similar_users("u1")
    assert model.audience("i1") == in_memory().audience("i1")


def test_an_approximate_index_finds_nearly_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr(search_indexes, "QUICK_SCAN", 0)
    model = saved(in_memory(), tmp_path)
    assert not model.trained.user_index.exact
    for ask in lambda one: one.similar_users("u1", 20), lambda one: one.audience("i1", 20):
        assert len(set(ask(model).items) & set(ask(in_memory()).items)) >= 18


def test_lookalikes_go_by_taste_and_not_by_how_much_someone_takes():
    light = rows_of(planted(120, 600, events=10))
    heavy = [(f"h{user[1:]}", *rest) for user, *rest in rows_of(planted(120, 600, events=80))]
    model = nearkin.train(log_of(*light, *heavy), "popular")
    found = model.similar_users([f"h{number}" for number in range(0, 60, 6)], 30).items
    assert tastes(found) == {0}
    assert sum(user.startswith("u") for user in found) == 20


def test_seeds_without_events_are_refused(model):
    with pytest.raises(NotFoundError, match="'nobody' has no events"):
        model.similar_users(["nobody"])
    with pytest.raises(InputError, match="users is empty"):
        model.similar_users([])


def test_recorded_events_place_a_newcomer_and_move_a_trained_user(model):
    model.log.record([Event("new", item) for item in TASTE_0[:12]])
    assert "new" in model.similar_users("u0", 50).items
    assert tastes(model.similar_users("new").items) == {0}
    assert "new" in model.audience(TASTE_0[-1], 50).items

    own = model.recommender.history("u1")
    model.log.record([Event("u1", item, effect=Effect.UNDO) for item in own])
    assert "u1" not in model.similar_users("u7", 1000).items
    model.log.record([Event("u1", item) for item in TASTE_0])
    assert "u1" in model.similar_users("u0", 51).items
    assert model.similar_users("u7", 1000).items.count("u1") == 1


def test_answers_do_not_depend_on_when_the_log_was_read(model):
    for step, user in enumerate(["z", "u5", "a", "z", "u5"]):
        model.log.record([Event(user, item) for item in TASTE_1[step : step + 6]])
        model.similar_users("u1")
    at_once = Recommender.of(model.trained, model.updates)
    assert model.similar_users("u1", 400) == at_once.similar_users(["u1"], 400)
    assert model.audience("i7", 400) == at_once.audience("i7", 400)


def test_deleted_users_never_appear(model):
    model.log.record([Event("new", item) for item in TASTE_0[:12]])
    assert {"new", "u6"} <= set(model.similar_users("u0", 1000).items)
    for user in "new", "u6":
        model.log.delete_user(user)
        assert user not in model.similar_users("u0", 1000).items
        assert user not in model.audience("i1", 1000, include_seen=True).items
        assert model.recommender.user_tastes([user])[0] == []
        with pytest.raises(NotFoundError):
            model.similar_users(user)

    model.log.record([Event("u6", item) for item in TASTE_1])
    assert tastes(model.similar_users("u6").items) == {1}


def test_an_audience_has_the_items_taste_and_lacks_its_owners_and_dislikers(model):
    history = model.recommender.history
    owners = {f"u{number}" for number in range(300) if "i6" in history(f"u{number}")}
    averse, buyer, *others = model.audience("i6", 5).items
    assert tastes([averse, buyer, *others]) == {0}
    returner = min(owners)
    model.log.record(
        [
            Event(averse, "i6", effect=Effect.DISLIKE),
            Event(buyer, "i6"),
            Event(returner, "i6", effect=Effect.UNDO),
        ]
    )
    everyone = {f"u{number}" for number in range(300)} - {averse}
    assert set(model.audience("i6", 1000, include_seen=True).items) == everyone
    assert set(model.audience("i6", 1000).items) == everyone - {buyer} - (owners - {returner})


def test_the_audience_of_a_new_item_follows_its_first_users(tmp_path):
    model = Following(nearkin.train(planted(), "als", dim=8, threads=1), tmp_path)
    first_users = [f"u{number}" for number in range(2, 60, 6)]
    model.log.record([Event(user, "novelty") for user in first_users])
    found = model.audience("novelty", 20).items
    assert tastes(found) == {2}
    assert not set(found) & set(first_users)


def test_an_audience_prefers_those_who_still_come():
    rng = np.random.default_rng(0)
    rows = []
    for user, item, _ in rows_of(planted(240, 600, events=20)):
        has_left = int(user[1:]) >= 120
        days_ago = rng.uniform(200, 300) if has_left else rng.uniform(0, 100)
        rows.append((user, item, END - pd.Timedelta(days=days_ago)))
    model = nearkin.train(pd.DataFrame(rows, columns=["user", "item", "time"]), "popular")
    found = model.audience("i6", 10).items
    assert tastes(found) == {0}
    assert max(int(user[1:]) for user in found) < 120


def test_those_who_looked_and_did_not_buy_lead_an_audience(tmp_path):
    rows = [(user, item, "purchase") for user, item, _ in rows_of(planted()) if item != "i0"]
    rows += [(f"u{number}", "i0", "purchase") for number in range(0, 60, 6)]
    rows += [("u1", "i0", "view")]
    log = nearkin.read(pd.DataFrame(rows, columns=["user", "item", "type"]), goal="purchase")
    model = Following(nearkin.train(log, "popular"), tmp_path)
    model.log.record([Event("u2", "i0", type="view"), Event("u3", "i0", type="purchase")])
    found = model.audience("i0", 1000).items
    assert set(found[:2]) == {"u1", "u2"}
    assert not {"u3", "u6"} & set(found)


def test_a_filter_on_attributes_narrows_both(tmp_path):
    log, table = club()
    model = Following(saved(nearkin.train(log, "popular", users=table), tmp_path), tmp_path)
    model.log.record([Event("m601", "DE1"), Event("m602", "DE1")])  # of the table, without events
    french = {f"m{number}" for number in range(1, 602, 3)}
    in_france = Equal("country", "FR")
    assert set(model.similar_users("m0", 1000, filter=in_france).items) == french
    assert set(model.audience("DE2", 1000, filter=in_france).items) == french
    assert set(model.similar_users("m0", 5, filter=in_france).items) < french
    with pytest.raises(InputError, match="No user has the attribute shoe"):
        model.audience("DE2", filter=Equal("shoe", 7))


@pytest.mark.parametrize("rows", [[("a", "x"), ("b", "x")], [("a", "x"), ("b", "y")]])
def test_the_smallest_logs_have_lookalikes(rows, tmp_path):
    model = saved(nearkin.train(log_of(*rows), "popular"), tmp_path)
    assert model.similar_users("a").items == ["b"]
    assert set(model.audience("x", include_seen=True).items) == {"a", "b"}


def test_merged_ids_are_one_user_with_all_their_items(model):
    model.log.record([Event("visitor", item) for item in TASTE_0])
    assert {"visitor", "u6"} <= set(model.similar_users("u0", 1000).items)
    for source in "visitor", "u6":
        model.log.merge_users(source, "member")
    found = model.similar_users("u0", 1000).items
    assert "member" in found[:60]
    assert not {"visitor", "u6"} & set(found)
    assert "member" not in model.similar_users("visitor", 1000).items
    for item in model.recommender.history("member"):
        assert "member" not in model.audience(item, 1000).items
