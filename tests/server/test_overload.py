"""The ranking thread is held still, so that requests pile up behind it."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import grpc
import pytest

from nearkin.pipeline.recommender import Recommender
from nearkin_proto.messages import item, one_of
from nearkin_proto.v1.recommender_pb2 import SOURCE_POPULAR, RecommendRequest
from servers import eventually, ids, serving


@pytest.fixture
def held(store, monkeypatch):
    """A client of a held server with a queue of 5, the event that frees it, and its batches."""
    release, batches, recommend = Event(), [], Recommender.recommend

    def hold(self, requests):
        batches.append([request.user for request in requests])
        release.wait()
        return recommend(self, requests)

    with serving(store, queue=5) as client:
        monkeypatch.setattr(Recommender, "recommend", hold)
        first = ask(client, "u0")
        eventually(lambda: batches)
        try:
            yield client, release, batches
        finally:
            release.set()
            first.result()


def ask(client, user, **options):
    return client.recommender.Recommend.future(RecommendRequest(user=user), **options)


def test_a_full_queue_refuses_the_excess_and_the_rest_make_one_batch(held):
    client, release, batches = held
    calls = [ask(client, f"u{number}") for number in range(1, 9)]
    eventually(lambda: sum(call.done() for call in calls) == 3)
    release.set()
    codes = sorted(call.code().name for call in calls)
    assert codes == ["OK"] * 5 + ["RESOURCE_EXHAUSTED"] * 3
    assert list(map(len, batches)) == [1, 5]
    assert client.recommend("u1").items


def test_work_past_its_deadline_is_dropped(held):
    client, release, batches = held
    late, patient = ask(client, "late", timeout=0.2), ask(client, "patient")
    assert late.code() == grpc.StatusCode.DEADLINE_EXCEEDED
    for _ in range(3):  # round trips, by which the server has heard of it too
        client.list_models()
    release.set()
    assert patient.result().items
    assert batches == [["u0"], ["patient"]]


LARGE = {
    "a batch": lambda client: list(client.recommend_batch(["slow"] * 100)),
    "a long list": lambda client: client.recommend("slow", 1000),
    "a long history": lambda client: client.recommend("slow", history=["i1"] * 1000),
    "a wide filter": lambda client: client.recommend("slow", filter=one_of("price", *range(999))),
}


@pytest.mark.parametrize("large", LARGE.values(), ids=LARGE)
def test_a_large_request_holds_up_neither_plain_ones_nor_writes(client, monkeypatch, large):
    began, release, recommend = Event(), Event(), Recommender.recommend

    def hold(self, requests):
        if requests[0].user == "slow":
            began.set()
            release.wait()
        return recommend(self, requests)

    monkeypatch.setattr(Recommender, "recommend", hold)
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(large, client)
        try:
            assert began.wait(60)
            best = ids(client.recommend("u2"))[0]
            client.upsert_items([item(best, hidden=True)])
            client.delete_user("u1")
            assert best not in ids(client.recommend("u2"))
            assert client.recommend("u1").source == SOURCE_POPULAR
        finally:
            release.set()
        assert slow.result()


def test_a_long_batch_takes_turns_with_other_large_requests(client, monkeypatch):
    order, recommend = [], Recommender.recommend

    def note(self, requests):
        order.append(requests[0].user)
        if len(order) == 1:
            other.append(client.recommender.Recommend.future(RecommendRequest(user="u2", k=500)))
            for _ in range(3):  # round trips, by which it waits in the queue
                client.list_models()
        return recommend(self, requests)

    other = []
    monkeypatch.setattr(Recommender, "recommend", note)
    assert len(list(client.recommend_batch(["u1"] * 200))) == 200
    assert other[0].result().items
    assert order[:3] == ["u1", "u2", "u1"]
