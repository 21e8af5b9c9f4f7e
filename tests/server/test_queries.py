import math
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from nearkin import Equal
from nearkin.query.request import Cap
from nearkin_proto.messages import all_of, any_of, between, equal, none_of, one_of
from nearkin_proto.v1 import recommender_pb2 as pb
from servers import ids, publish, refused, serving, trained


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    publish(store, trained())
    with serving(store) as client:
        yield client


def nested(depth):
    return equal("shelf", "s1") if depth == 1 else all_of(nested(depth - 1))


def test_a_list_over_grpc_is_the_list_that_python_gives(client):
    reply, expected = client.recommend("u7", 20), trained().recommend("u7", 20)
    assert ids(reply) == expected.items
    assert [item.score for item in reply.items] == pytest.approx(expected.scores)
    assert (reply.version, reply.source) == (1, pb.SOURCE_TRAINED)


def test_an_empty_model_and_a_zero_k_mean_the_defaults(client):
    reply = client.recommender.Recommend(pb.RecommendRequest(user="u7"))
    assert ids(reply) == trained().recommend("u7", 10).items


def test_the_reply_says_where_its_list_came_from(client):
    assert client.recommend("stranger").source == pb.SOURCE_POPULAR
    assert client.recommend(history=["i1", "unheard of"]).source == pb.SOURCE_FOLDED_IN


@pytest.mark.parametrize(
    ("filter", "meets"),
    [
        (equal("shelf", "s2"), lambda n: n % 6 == 2),
        (one_of("price", 3, 4, 500), lambda n: n in (3, 4)),
        (between("price", max=0), lambda n: n == 0),
        (all_of(between("price", 10, 30), none_of(equal("shelf", "s0"), equal("price", 11))),
         lambda n: 10 <= n <= 30 and n % 6 and n != 11),
        (any_of(between("price", min=118), equal("price", 5)), lambda n: n >= 118 or n == 5),
        (nested(8), lambda n: n % 6 == 1),
    ],
)  # fmt: skip
def test_a_filter_gives_all_the_items_that_meet_it_and_no_others(client, filter, meets):
    reply = client.recommend("u1", 200, filter=filter, include_seen=True)
    assert set(ids(reply)) == {f"i{n}" for n in range(120) if meets(n)}


def test_every_setting_of_a_request_reaches_the_ranking(client):
    asked = {"history": ["i3"], "exclude": ["i7"], "explain": True, "diversity": 0.4}
    reply = client.recommend("u1", 8, cap=("shelf", 2), **asked)
    expected = trained().recommend("u1", 8, cap=Cap("shelf", 2), **asked)
    assert [(item.id, tuple(item.because)) for item in reply.items] == [
        (item.id, item.because) for item in expected
    ]


def test_only_nothing_gives_nothing_and_a_lone_id_is_not_split(client):
    assert ids(client.recommend("u1", only=[])) == []
    assert ids(client.recommend("u1", only="i10", include_seen=True)) == ["i10"]


def test_a_batch_streams_a_reply_for_each_request_in_order(client):
    users = [f"u{number}" for number in range(150)]
    replies = client.recommend_batch(users, k=3)
    assert list(map(ids, replies)) == [trained().recommend(user, 3).items for user in users]


def test_a_bad_request_refuses_its_batch_before_any_reply(client):
    bad = pb.RecommendRequest(filter=equal("colour", "red"))
    with refused("INVALID_ARGUMENT", "requests[100]", "colour"):
        next(client.recommend_batch(["u1"] * 100 + [bad]))
    with refused("INVALID_ARGUMENT", "requests[1].k"):
        next(client.recommend_batch(["u1", pb.RecommendRequest(k=-1)]))


def test_callers_at_the_same_time_each_get_their_own_answer(client):
    def ask(number):
        if number % 5:
            return ids(client.recommend(f"u{number}"))
        with refused("INVALID_ARGUMENT", "colour"):
            client.recommend("u0", filter=equal("colour", "red"))
        return None

    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(ask, range(200)))
    assert answers == [trained().recommend(f"u{n}").items if n % 5 else None for n in range(200)]


def test_similar_items_are_those_that_python_gives(client):
    reply = client.similar_items("i3", 5, exclude=["i9"])
    assert ids(reply) == trained().similar("i3", 5, exclude=["i9"]).items
    with refused("NOT_FOUND", "nothing"):
        client.similar_items("nothing")


def test_scores_come_in_the_order_asked(client):
    listed = list(reversed(client.recommend("u2", 4).items))
    scored = client.score("u2", [item.id for item in listed])
    assert ids(scored) == [item.id for item in listed]
    assert [i.score for i in scored.items] == pytest.approx([i.score for i in listed], rel=1e-5)


def test_vectors_are_streamed_for_the_ids_that_are_known(client):
    users = [f"u{number}" for number in range(300)]
    reply = client.get_vectors(users=[*users, "stranger"], items=["i5", "nothing"])
    assert [vector.id for vector in reply.users] == users
    [item] = reply.items
    np.testing.assert_allclose(item.values, trained().recommender.item_vectors(["i5"])[1][0])


@pytest.mark.parametrize(
    ("asked", "field"),
    [
        ({"k": -1}, "k must"),
        ({"k": 1001}, "k must"),
        ({"user": "x" * 1025}, "user"),
        ({"history": ["i1", "é" * 513]}, "history[1]"),
        ({"exclude": ["i1"] * 10_001}, "exclude"),
        ({"diversity": math.nan}, "diversity"),
        ({"cap": ("shelf", 0)}, "cap.most"),
        ({"cap": ("colour", 1)}, "colour"),
        ({"filter": pb.Filter()}, "filter is empty"),
        ({"filter": nested(9)}, "filter is more than 8 levels"),
        ({"filter": any_of(*[equal("shelf", "s1")] * 101)}, "101 conditions"),
        ({"filter": all_of(between("price", math.nan))}, "filter.all_of.filters[0].range"),
        ({"filter": equal("shelf", ["s1"])}, "filter.equal.value"),
        ({"filter": equal("x" * 100_000, 1)}, "attribute"),
    ],
)
def test_a_request_past_a_limit_is_refused_by_its_field(client, asked, field):
    with refused("INVALID_ARGUMENT", field):
        client.recommend(**asked)


@pytest.mark.parametrize(
    ("model", "code"),
    [("other", "NOT_FOUND"), ("../store", "INVALID_ARGUMENT"), ("/tmp", "INVALID_ARGUMENT")],
)
def test_an_unknown_or_path_like_model_is_refused(client, model, code):
    with refused(code, model):
        client.recommender.Recommend(pb.RecommendRequest(model=model))


def test_health_and_reflection_name_the_services(client):
    with grpc.insecure_channel(client.address) as channel:
        services = set(ProtoReflectionDescriptorDatabase(channel).get_services())
        health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert {"nearkin.v1.Recommender", "nearkin.v1.Models", "grpc.health.v1.Health"} <= services
    assert health.status == health.SERVING


def test_pages_and_boosts(client):
    boosts = [(equal("shelf", "s4"), 50.0)]
    whole = ids(client.recommend("u1", 20, boosts=boosts))
    assert whole == trained().recommend("u1", 20, boosts=[(Equal("shelf", "s4"), 50)]).items
    assert whole != ids(client.recommend("u1", 20))
    assert ids(client.recommend("u1", offset=10, boosts=boosts)) == whole[10:]
    with refused("INVALID_ARGUMENT", "boosts[0].factor must be above 0"):
        client.recommend("u1", boosts=[(equal("shelf", "s4"), 0)])
    with refused("INVALID_ARGUMENT", "offset"):
        client.recommend("u1", offset=-1)
