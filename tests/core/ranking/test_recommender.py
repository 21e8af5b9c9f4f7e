from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

import nearkin
from logs import START, planted
from nearkin import Cap, Catalog, Equal, InputError, NotFoundError, Range, Scale, Weighting
from nearkin.ranking.live import Event, ItemChange

LOG = planted(timed=True)


def taste(name):
    return int(name[1:]) % 6


@pytest.fixture(scope="module")
def trained():
    models = {
        method: nearkin.train(LOG, method, dim=8, threads=1) for method in ("spectral", "als")
    }
    shelves = pa.table({"shelf": [str(taste(item)) for item in LOG.items]})
    catalog = Catalog(LOG.items, shelves)
    return {k: replace(m, servable=replace(m.servable, catalog=catalog)) for k, m in models.items()}


@pytest.fixture(params=["spectral", "als"])
def model(trained, request):
    """With an exact fold-in and a fitted one; fresh, so that nothing has happened to it yet."""
    return replace(trained[request.param])


def test_an_unknown_user_gets_the_most_popular_items_marked_so(model):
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
    model.recommender.live.record([Event("u0", before.items[0])])
    after = model.recommend("u0")
    assert before.items[0] not in after.items
    assert after.source == "trained"
    assert len(set(after.items) & set(before.items)) >= 6


def test_a_new_item_is_recommended_from_its_first_events(model):
    model.recommender.live.record(Event(f"u{number}", "new") for number in range(6, 240, 6))
    assert "new" in model.recommend("u0").items
    assert "new" not in model.recommend("u1").items
    assert "new" not in model.recommend("u6", k=200).items
    assert {taste(item) for item in model.similar("new", k=5).items} == {0}


def test_a_new_item_without_events_still_fills_a_list(model):
    model.recommender.live.upsert([ItemChange("new", {"shelf": "sale"})])
    for user in "u0", "stranger":
        assert model.recommend(user, filter=Equal("shelf", "sale")).items == ["new"]


def test_a_hidden_item_is_in_no_list_until_it_is_shown_again(model):
    model.recommender.live.upsert([ItemChange("i7", hidden=True)])
    lists = model.recommend("u0", k=500), model.recommend(k=500), model.similar("i1", k=500)
    assert [len(answer) for answer in lists[1:]] == [119, 118]
    assert not any("i7" in answer.items for answer in lists)
    model.recommender.live.upsert([ItemChange("i7", hidden=False)])
    assert "i7" in model.recommend(k=500).items


def test_a_deleted_user_is_a_stranger_whose_later_events_start_afresh(model):
    live = model.recommender.live
    live.record([Event("u0", "i1")])
    live.delete(["u0"])
    assert model.recommend("u0") == model.recommend("stranger")
    assert model.recommender.user_vector("u0") is None
    live.record([Event("u0", "i2")])
    assert model.recommender.history("u0") == ["i2"]


def test_new_events_are_weighed_as_training_weighed_them():
    weighting = Weighting(2, {"buy": 3}, (Scale(power=0.5), Scale(half_life=10, now=START)))
    assert weighting.weigh(12, "buy", START - 10) == pytest.approx(3)
    assert weighting.weigh(12, "buy", START + 99) == pytest.approx(6)
    assert weighting.weigh(1, "buy", None) == weighting.weigh(12, "view", None) == 0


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
