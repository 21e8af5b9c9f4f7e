from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

import nearkin
from logs import planted
from nearkin import Cap, Catalog, Equal, InputError, NotFoundError, OneOf, Range, Weighting
from nearkin.data.updates import Event, ItemChange
from updates import Following

LOG = planted(timed=True)


def taste(name):
    return int(name[1:]) % 6


@pytest.fixture(scope="module")
def trained():
    catalog = Catalog(LOG.items, pa.table({"shelf": [str(taste(item)) for item in LOG.items]}))
    return {
        method: nearkin.train(LOG, method, items=catalog, dim=8, threads=1)
        for method in ("spectral", "als")
    }


@pytest.fixture(params=["spectral", "als"])
def model(trained, request, tmp_path):
    """With an exact fold-in and a fitted one; fresh, so that nothing has happened to it yet."""
    return Following(trained[request.param], tmp_path)


def test_without_times_an_unknown_user_gets_the_most_popular_items_marked_so():
    model = nearkin.train(replace(LOG, time=None), "als", dim=8, threads=1)
    answer = model.recommend("stranger", history=["no such item"])
    counts = Counter(LOG.items[row] for row in LOG.item)
    assert answer.source == "popular"
    assert answer.scores == sorted(counts.values(), reverse=True)[:10]
    assert [counts[item] for item in answer.items] == answer.scores


def test_a_session_with_a_known_users_history_gets_most_of_their_list(model):
    shared = []
    for user in list(LOG.users)[:30]:
        folded = model.recommend(history=model.recommender.history(user))
        assert folded.source == "folded in"
        shared.append(len(set(folded.items) & set(model.recommend(user).items)))
    assert np.mean(shared) >= 8


def test_an_event_counts_at_once_and_moves_a_known_users_list_a_little(model):
    before = model.recommend("u0")
    model.log.record([Event("u0", before.items[0])])
    after = model.recommend("u0")
    assert before.items[0] not in after.items
    assert after.source == "trained"
    assert len(set(after.items) & set(before.items)) >= 6


def test_a_new_item_is_recommended_from_its_first_events(model):
    model.log.record([Event(f"u{number}", "new") for number in range(6, 240, 6)])
    for user in "u0", "stranger":  # it is not in the items table
        assert "new" not in model.recommend(user, k=500).items
    model.log.upsert([ItemChange("new")])
    assert "new" in model.recommend("u0").items
    assert "new" not in model.recommend("u1").items
    assert "new" not in model.recommend("u6", k=200).items
    assert {taste(item) for item in model.similar("new", k=5).items} == {0}


def test_a_new_item_without_events_still_fills_a_list(model):
    model.log.upsert([ItemChange("new", {"shelf": "sale"})])
    for user in "u0", "stranger":
        assert model.recommend(user, filter=Equal("shelf", "sale")).items == ["new"]


def test_a_hidden_item_is_in_no_list_until_it_is_shown_again(model):
    model.log.upsert([ItemChange("i7", hidden=True)])
    lists = model.recommend("u0", k=500), model.recommend(k=500), model.similar("i1", k=500)
    assert [len(answer) for answer in lists[1:]] == [119, 118]
    assert not any("i7" in answer.items for answer in lists)
    model.log.upsert([ItemChange("i7", hidden=False)])
    assert "i7" in model.recommend(k=500).items


def test_a_deleted_user_is_a_stranger_whose_later_events_start_afresh(model):
    model.log.record([Event("u0", "i1")])
    model.log.delete_user("u0")
    assert model.recommend("u0") == model.recommend("stranger")
    assert model.recommender.user_vectors(["u0", "u1"])[0] == ["u1"]
    model.log.record([Event("u0", "i2")])
    assert model.recommender.history("u0") == ["i2"]


def test_new_events_are_weighed_as_training_weighed_them(tmp_path):
    log = replace(LOG, weighting=Weighting(2, {"buy": 3}))
    options = {"transforms": {"decay": {"days": 10}}, "dim": 8, "history_power": 1}
    model = Following(nearkin.train(log, "spectral", **options), tmp_path)
    end = LOG.time.max()
    model.log.record(
        [
            Event("new", "i0", 4, "buy", end - 10 * 86_400),
            Event("new", "i1", 4, "buy", end + 99),
            Event("new", "i2", 1, "buy", end),
            Event("new", "i3", 4, "view", end),
        ]
    )
    history = model.recommender.state.user_state("new").events
    assert model.recommender.items.ids(history.items) == ["i0", "i1"]
    assert history.weights == pytest.approx([6, 12], rel=0.01)


def test_answers_depend_on_the_log_and_not_on_when_it_was_read(tmp_path):
    trained, rng = nearkin.train(LOG, "spectral", dim=8), np.random.default_rng(0)
    model, users = Following(trained, tmp_path), [f"u{number}" for number in range(280, 330)]
    items = ["i1", "i2", "i3", "i4", "new", "newer"]
    for turn in range(40):
        model.log.record([Event(rng.choice(users), rng.choice(items)) for _ in range(9)])
        if turn % 15 == 7:
            model.log.delete_user(rng.choice(users))
        model.recommend("u0")
    at_once = replace(trained, updates=model.log.since())
    for user in users:
        ours, theirs = (m.recommend(user, k=200) for m in (model, at_once))
        assert ours.items == theirs.items
        assert ours.scores == pytest.approx(theirs.scores, abs=1e-5)


def test_a_hidden_item_is_no_reason(model):
    model.log.upsert([ItemChange("i6", hidden=True)])
    answer = model.recommend(history=["i0", "i6"], explain=True)
    assert {item for _, _, because in answer for item in because} == {"i0"}


def test_python_takes_the_lists_and_pairs_that_the_client_takes(model):
    loose = model.recommend("u0", filter=OneOf("shelf", ["1", "2"]), cap=("shelf", 1))
    assert sorted(map(taste, loose.items)) == [1, 2]


def test_reasons_are_the_items_of_the_history_that_did_most(model):
    answer = model.recommend(history=["i0", "i6", "i1", "i7"], explain=True)
    for item, _, because in answer:
        assert taste(because[0]) == taste(item)
        assert set(because) <= {"i0", "i6", "i1", "i7"}
    assert model.recommend(explain=True)[0].because == ()


def test_diversity_trades_score_for_variety(model):
    plain, varied = model.recommend("u0", k=6), model.recommend("u0", k=6, diversity=0.8)
    assert varied.items[0] == plain.items[0]
    assert len(set(map(taste, varied.items))) > len(set(map(taste, plain.items)))


@pytest.mark.parametrize(("k", "length"), [(6, 6), (12, 12), (20, 12)])
def test_a_cap_still_fills_the_list_with_the_best_of_each_value(model, k, length):
    counts, expected = Counter(), []
    for item in model.recommend("u0", k=500).items:
        counts[taste(item)] += 1
        expected += [item] * (counts[taste(item)] <= 2)
    assert model.recommend("u0", k=k, cap=Cap("shelf", 2)).items == expected[:length]


def test_scores_of_chosen_items_are_those_of_the_list(model):
    answer = model.recommend("u3")
    scored = model.recommender.score("u3", answer.items[::-1])
    assert scored.scores[::-1] == pytest.approx(answer.scores, rel=1e-5)


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ({"filter": Equal("shlef", "1")}, "Did you mean shelf"),
        ({"filter": Range("shelf", 1)}, "holds text"),
        ({"cap": Cap("brand", 1)}, "attribute brand"),
        ({"diversity": float("nan")}, "diversity"),
        ({"k": 0}, "k must"),
    ],
)
def test_a_wrong_request_is_refused_by_field(trained, request_, words):
    with pytest.raises(InputError, match=words):
        trained["spectral"].recommend("u0", **request_)


def test_an_unknown_item_has_no_similar_ones(trained):
    with pytest.raises(NotFoundError, match="nothing"):
        trained["spectral"].similar("nothing")
