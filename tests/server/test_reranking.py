"""A caller's list through a server: it is logged, chosen from, and learned from."""

import math
from contextlib import closing

import numpy as np
import pytest

import nearkin
from logs import planted, write_csv
from nearkin.data.updates import Event
from nearkin.errors import UnavailableError
from nearkin.events.choices import LoggedChoices
from nearkin.events.database import Database
from nearkin.events.impressions import ImpressionLog
from nearkin.events.log import EventLog
from nearkin.jobs.job import Job, run_job
from nearkin.plugin.registry import Registry
from nearkin.store.store import Store
from nearkin.training.recipe import PluginChoice, Recipe
from nearkin_proto.messages import candidate, event
from nearkin_proto.v1 import recommender_pb2 as pb
from servers import ids, publish, refused, serving, trained
from web import fetch

LISTED = [f"x{number}" for number in range(12)]


@pytest.fixture
def store(tmp_path):
    publish(tmp_path / "store", trained())
    return tmp_path / "store"


def chosen_lists(store, warn=print, url=None):
    with closing(Database(store, url)) as database:
        log = EventLog(database, "default")
        model = trained().trained
        choices = LoggedChoices(log, log.since().until, model.weighting, model.graph.items)
        return choices.latest(1000, 10**6, warn)


def test_the_whole_list_comes_back_over_http_with_a_request_id(store):
    with serving(store, http_port=0) as client:
        body = {"candidates": [{"id": item, "values": {"price": 3}} for item in LISTED]}
        reply = fetch(f"{client.url}/v1/recommend", body).json
        assert [item["id"] for item in reply["items"]] == LISTED
        assert reply["request_id"]
        assert not fetch(f"{client.url}/v1/recommend", {"candidates": []}).json.get("items")
        assert ids(client.recommend("u1", candidates=[])) == []
        assert ids(client.recommend(candidates=LISTED)) == LISTED
        assert not client.recommend("u1").request_id


def test_faulty_candidates_are_refused(store):
    with serving(store) as client:
        with refused("INVALID_ARGUMENT", "'a' more than once"):
            client.recommend(candidates=["a", "a"])
        with refused("INVALID_ARGUMENT", "candidates[1].values.price is nan"):
            client.recommend(candidates=["a", candidate("b", {"price": math.nan})])


def test_a_log_that_is_down_fails_no_request(store, monkeypatch):
    def fail(*arguments):
        raise UnavailableError("The database is away.")

    with serving(store) as client:
        with monkeypatch.context() as outage:
            outage.setattr(ImpressionLog, "add", fail)
            replies = [client.recommend("u1", candidates=LISTED) for _ in range(30)]
            assert all(ids(reply) == LISTED for reply in replies)
        client.record_events([event("u1", "x3", request_id=replies[0].request_id)])
    assert len(chosen_lists(store)) == 1


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_choice_has_the_page_that_was_returned_and_goes_with_its_user(store, database, request):
    url = request.getfixturevalue("postgres_url") if database == "postgres" else None
    with serving(store, events=url) as client:
        page = client.recommend("ann", 3, candidates=LISTED, offset=2, exclude=["x0"])
        gone = client.recommend("bob", candidates=LISTED)
        client.record_events(
            [
                event("ann", "x4", request_id=page.request_id),
                event("ann", "x9", request_id=page.request_id),
                event("ann", "x5", request_id=page.request_id, effect="dislike"),
                event("ann", "x3", request_id=page.request_id, type="impression"),
                event("cy", "x4", request_id=gone.request_id),
            ]
        )
        client.delete_user("bob")
    with closing(Database(store, url)) as opened:
        stolen = Event("eve", "x3", request_id=page.request_id, by_token=True)
        EventLog(opened, "default").record([stolen])
    warnings = []
    [found] = chosen_lists(store, warnings.append, url)
    assert (found.user, found.shown.tolist(), found.chosen.tolist()) == ("ann", [3, 4, 5], [1])
    assert found.reranking.offset == 2
    assert "the chosen item is not in its list: 1. One is 'x9'" in warnings[0]


def test_the_popular_arm_of_an_experiment_keeps_the_callers_order(store):
    listed = trained().recommend("u1", 200).items[::-10]
    with serving(store) as client:
        client.start_experiment("own-order", {1: 50, "popular": 50})
        replies = [client.recommend("u1", candidates=listed, visitor=f"v{n}") for n in range(20)]
    assert {(reply.arm, ids(reply) == listed) for reply in replies} == {
        ("popular", True),
        ("1", False),
    }


def shop(client, rng, lists, pick):
    requests = []
    for _ in range(lists):
        prices = rng.uniform(10, 100, len(LISTED))
        own = [
            candidate(item, {"price": price}) for item, price in zip(LISTED, prices, strict=True)
        ]
        requests.append(pb.RecommendRequest(user=f"visitor{rng.random()}", candidates=own))
    events = []
    for request, reply in zip(requests, client.recommend_batch(requests), strict=True):
        item = pick(request.candidates).id
        events.append(event(request.user, item, request_id=reply.request_id))
    client.record_events(events)


def cheapest(candidates):
    return min(candidates, key=lambda one: one.values["price"])


def test_a_retrain_learns_from_the_log_and_the_gate_refuses_a_worse_order(tmp_path):
    log = write_csv(planted(40, 30, timed=True), tmp_path / "log.csv")
    job = Job(log, recipe=Recipe(method=PluginChoice("popular")))
    stored = Store(tmp_path / "store").model("default")
    rng = np.random.default_rng(0)
    run_job(job, stored, Registry())
    with serving(tmp_path / "store") as client:
        shop(client, rng, 400, cheapest)
    outcome = run_job(job, stored, Registry())
    assert (outcome.reasons, outcome.manifest.reranking.logged) == ((), 400)
    prices = {item: {"price": 12 if item == "x7" else 60} for item in LISTED}
    assert nearkin.load(tmp_path / "store").recommend(candidates=prices).items[0] == "x7"

    with serving(tmp_path / "store") as client:
        shop(client, rng, 100, lambda candidates: candidates[0])
    outcome = run_job(job, stored, Registry())
    assert not outcome.promoted
    assert "worse than the caller's own order" in outcome.reasons[0]


def test_a_placement_arranges_the_candidates_and_adds_no_other_item(store):
    placements = """
        [placements.search]
        k = 5
        attributes = ["price"]
        fallback = ["for-you"]
        rules = [{ pin = "i77", position = 1 }, { pin = "i9", position = 2 }]
    """
    with serving(store) as client:
        client.set_placements(placements)
        reply = client.recommend(candidates=["x", "i3", "i9"], placement="search", explain=True)
        assert ids(reply) == ["x", "i9", "i3"]
        assert [len(item.attributes) for item in reply.items] == [0, 1, 1]
        client.record_events([event("ann", "i3", request_id=reply.request_id)])
    [found] = chosen_lists(store)
    assert (found.shown.tolist(), found.chosen.tolist()) == ([0, 2, 1], [2])
