"""Vectors and lookalikes over gRPC."""

import numpy as np
import pytest

import nearkin
from members import MEMBERS, club
from methods import Svd
from nearkin_proto.messages import equal, event
from servers import ids, refused, serving


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    log, table = club()
    for method in Svd(), Svd():
        nearkin.save(nearkin.train(log, method, users=table), store, force=True)
    return store


@pytest.fixture(scope="module")
def client(store):
    with serving(store) as client:
        yield client


def users_of(reply):
    return [user.id for user in reply.users]


def test_all_vectors_come_with_their_space_and_give_the_scores(client, store):
    reply = client.get_vectors(all_users=True, all_items=True)
    assert (len(reply.users), len(reply.items)) == (MEMBERS, 60)
    assert (reply.version, reply.space) == (2, nearkin.load(store, version=1).manifest.space)
    user = reply.users[-1]
    scores = [np.dot(user.values, item.values) + item.bias for item in reply.items]
    served = client.score(user.id, [item.id for item in reply.items]).items
    assert scores == pytest.approx([item.score for item in served], abs=1e-4)
    with refused("INVALID_ARGUMENT", "all_users asks for all"):
        client.get_vectors(users=["m1"], all_users=True)


def test_a_vector_stands_for_its_user_or_its_item(client):
    vectors = client.get_vectors(users=["m1"], items=["FR3"])
    reply = client.recommend(vector=vectors.users[0].values)
    assert ids(reply) == ids(client.recommend("m1", include_seen=True))
    assert reply.space == vectors.space
    reply = client.similar_items(vector=np.float32(vectors.items[0].values))
    assert (ids(reply)[0], reply.space) == ("FR3", vectors.space)


def test_a_wrong_vector_is_refused_by_name(client):
    for call in client.recommend, client.similar_items:
        with refused("INVALID_ARGUMENT", "vector has 2 numbers"):
            call(vector=[1, 2])
        with refused("INVALID_ARGUMENT", "vector[1] is nan"):
            call(vector=[1, np.nan])
    with refused("INVALID_ARGUMENT", "either an item or a vector"):
        client.similar_items("FR3", vector=[1] * 6)


def test_similar_users_take_seeds_a_filter_and_a_large_k(client):
    found = client.similar_users(["m0", "m3"], 20)
    assert {int(user[1:]) % 3 for user in users_of(found)} == {0}
    tastes = client.get_vectors(users=["m0", found.users[0].id], tastes=True).users
    assert np.dot(tastes[0].values, tastes[1].values) > 0
    french = equal("country", "FR")
    assert len(client.similar_users("m0", 10_000, filter=french).users) == MEMBERS // 3
    assert len(client.audience("DE1", 10_000, filter=french).users) == MEMBERS // 3
    with refused("INVALID_ARGUMENT", "k must be from 1 to 10,000"):
        client.similar_users("m0", 10_001)
    with refused("NOT_FOUND", "nobody"):
        client.similar_users("nobody")


def test_a_newcomer_is_found_at_once_and_never_after_their_deletion(client):
    client.record_events([event("newcomer", f"JP{number}") for number in range(5)])
    assert "newcomer" in users_of(client.similar_users("m2", 200))
    client.delete_user("newcomer")
    assert "newcomer" not in users_of(client.similar_users("m2", 1000))
