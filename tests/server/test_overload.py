"""The ranking thread is held still, so that requests pile up behind it."""

from threading import Event

import grpc
import pytest

from nearkin.ranking.recommender import Recommender
from nearkin_proto.v1.recommender_pb2 import RecommendRequest
from servers import eventually, serving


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
