"""Search by a vector, in a second version, whose exported vectors are rotated."""

import numpy as np
import pandas as pd
import pytest

import nearkin
from logs import planted
from nearkin import Boost, Equal, InputError
from nearkin.data.updates import Event
from updates import Following

ITEMS = [f"i{number}" for number in range(120)]
TABLE = pd.DataFrame(
    {
        "item": [*ITEMS, "unsold"],
        "title": [f"kind{number % 6} size{number % 7}" for number in range(121)],
        "brand": ["A", "B"] * 60 + ["C"],
    }
)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    for seed in 0, 1:
        trained = nearkin.train(planted(), "als", items=TABLE, dim=8, seed=seed, threads=1)
        nearkin.save(trained, store, force=True)
    model = nearkin.load(store)
    assert not np.allclose(model.trained.rotation, np.eye(8), atol=0.1)
    return model


def vector_of(model, item):
    return model.recommender.item_vectors([item])[1][0]


def test_a_users_vector_gives_the_items_with_the_largest_products(model):
    _, [vector] = model.recommender.user_vectors(["u3"])
    items, keys, bias = model.recommender.item_vectors([*ITEMS, "unsold"])
    products = keys @ vector + bias
    answer = model.recommend(vector=vector, k=200)
    assert answer.items == [items[place] for place in np.argsort(-products)]
    assert answer.scores == pytest.approx(np.sort(products)[::-1], abs=1e-5)


def test_a_user_beside_the_vector_keeps_their_own_items_out(model):
    _, [vector] = model.recommender.user_vectors(["u3"])
    assert model.recommend("u3", vector=vector).items == model.recommend("u3").items


def test_an_items_vector_finds_that_item_first_and_the_others_by_cosine(model):
    items, keys, _ = model.recommender.item_vectors([*ITEMS, "unsold"])
    assert [model.similar(vector=key, k=1).items[0] for key in keys] == items
    directions = keys / np.linalg.norm(keys, axis=1, keepdims=True)
    answer = model.similar(vector=100 * keys[5])
    cosines = directions[[items.index(item) for item in answer.items]] @ directions[5]
    assert answer.scores == pytest.approx(cosines, abs=1e-3)
    assert answer.scores == pytest.approx(np.sort(directions @ directions[5])[:-11:-1], abs=1e-3)


def test_an_item_that_came_after_training_is_found_by_its_vector(model, tmp_path):
    following = Following(model, tmp_path)
    following.log.record([Event(f"u{number}", "unsold") for number in range(1, 60, 6)])
    assert following.similar(vector=vector_of(following, "unsold")).items[0] == "unsold"


@pytest.mark.parametrize("call", ["recommend", "similar"])
def test_filters_boosts_and_pages_apply(model, call):
    def ask(**request):
        return getattr(model, call)(vector=vector_of(model, "i0"), **request).items

    everything = ask(k=121)
    assert ask(k=110) + ask(k=11, offset=110) == everything
    of_brand_b = [item for item in everything if item in ITEMS[1::2]]
    assert ask(filter=Equal("brand", "B")) == of_brand_b[:10]
    assert ask(boosts=[Boost(Equal("brand", "B"), 1e6)])[0] == of_brand_b[0]


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"vector": [1.0] * 7}, "vector has 7 numbers, and the model's vectors have 8"),
        ({"vector": [1.0, np.nan] * 4}, r"vector\[1\] is nan"),
        ({"vector": [np.inf] * 8}, r"vector\[0\] is inf"),
        ({"vector": [1e30] * 8}, r"vector\[0\] is 1e\+30"),
        ({"vector": np.ones((1, 8))}, "one flat list"),
        ({"vector": [1.0] * 8, "shelf": "trending"}, "takes no vector"),
        ({"vector": [0.0] * 8, "shelf": "similar"}, "all zeros"),
        ({"vector": [1.0] * 8, "shelf": "similar", "history": ["i1"]}, "Give only one"),
    ],
)
def test_a_wrong_vector_is_refused_by_name(model, asked, message):
    with pytest.raises(InputError, match=message):
        model.recommend(**asked)


def test_similar_takes_an_item_or_a_vector(model):
    for asked in {}, {"item": "i1", "vector": [1.0] * 8}:
        with pytest.raises(InputError, match="either an item or a vector"):
            model.similar(**asked)


def test_many_users_vectors_are_those_of_one_at_a_time(model, tmp_path):
    following = Following(model, tmp_path)
    following.log.record([Event("u2", "i1"), Event("new", "i1")])
    following.log.delete_user("u3")
    known, vectors = following.recommender.user_vectors(["u1", "u2", "u3", "nobody", "new"])
    assert known == ["u1", "u2", "new"]
    scores = [following.recommender.score(user, ["i7"]).scores[0] for user in known]
    assert vectors @ vector_of(following, "i7") == pytest.approx(scores, abs=1e-5)
