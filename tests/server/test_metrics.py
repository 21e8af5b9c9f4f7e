import sys

import psutil
import pytest

import nearkin
from logs import planted, rows_of
from nearkin_proto import Client
from nearkin_proto.messages import event
from nearkin_proto.v1 import models_pb2 as pb
from nearkin_server.training.records import JobRecords
from servers import eventually, publish, refused, serve_program, serving, trained
from web import ADMIN_KEY, KEYED, QUERY_KEY, fetch, log_in, scrape


def test_calls_errors_fallbacks_and_events_are_counted(store):
    with serving(store, http_port=0, access=KEYED) as client:
        client.recommend("u1")
        list(client.recommend_batch(["u1", "u2", "nobody"]))
        client.record_events([event("u1", "i1", id="a"), event("u1", "i1", id="a")])
        with refused("INVALID_ARGUMENT"):
            client.recommend("u1", k=-1)
        with Client(client.address, key="wrong") as stranger, refused("UNAUTHENTICATED"):
            stranger.recommend("u1")
        for body in {"user": "nobody"}, "{", {"model": "invented"}:
            fetch(f"{client.url}/v1/recommend", body, key=QUERY_KEY)
        fetch(f"{client.url}/v1/recommend", {})
        total = scrape(client.url, QUERY_KEY)
    for transport in "grpc", "http":
        for code in "OK", "INVALID_ARGUMENT", "UNAUTHENTICATED":
            assert total("requests_total", method="Recommend", transport=transport, code=code) == 1
    assert total("requests_total", code="NOT_FOUND") == 1
    assert total("request_duration_seconds_count", method="Recommend", transport="grpc") == 2
    assert total("request_duration_seconds_sum", method="RecommendBatch") > 0
    assert total("recommendations_total", model="default", source="popular") == 2
    assert total("recommendations_total", source="folded_in") == 0
    assert total("recommendations_total") == 5
    assert total("events_total", model="default") == 1


def test_the_live_version_and_the_last_job_follow_the_store(store):
    with serving(store, http_port=0) as client:
        publish(store, trained())
        eventually(lambda: scrape(client.url)("serving_version", model="default") == 2)
        before = scrape(client.url)
        for id, state in ("a", pb.Job.STATE_FAILED), ("b", pb.Job.STATE_RUNNING):
            job = pb.Job(id=id * 32, model="default", state=state)
            job.created.GetCurrentTime()
            JobRecords(store).write(job)
        after = scrape(client.url)
    assert before("live_version", model="default") == 2
    assert 0 <= before("live_version_age_seconds") < after("live_version_age_seconds") < 86_400
    assert before("last_job_outcome", outcome="promoted") == before("last_job_outcome") == 1
    assert after("last_job_outcome", outcome="failed") == after("last_job_outcome") == 1
    assert (before("jobs_running"), after("jobs_running")) == (0, 1)


@pytest.mark.skipif(sys.platform != "linux", reason="Workers need Linux.")
def test_workers_share_counts_and_sessions_and_load_no_method(store, monkeypatch, tmp_path):
    monkeypatch.setenv("NEARKIN_API_KEY", ADMIN_KEY)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with serve_program(store, "--workers", 2, "--http-port", 0) as program:
        url = program.stdout.readline().split()[-1]
        session = log_in(url, ADMIN_KEY)
        for count in range(1, 21):  # each over a new connection, which may reach either worker
            assert fetch(f"{url}/v1/recommend", {"user": "u1"}, key=ADMIN_KEY).status == 200
            assert scrape(url, ADMIN_KEY)("requests_total") == count
            assert fetch(f"{url}/models/default/items", headers=session).status == 200
        assert len(list(tmp_path.glob("nearkin-scratch-*/files/counter_*"))) == 2

        def workers():
            children = psutil.Process(program.pid).children()
            alive = (child for child in children if child.status() != psutil.STATUS_ZOMBIE)
            return [child for child in alive if child.net_connections("tcp")]

        victim, _ = workers()
        mapped = " ".join(part.path for part in victim.memory_maps())
        assert not [name for name in ("torch", "dgl", "sklearn") if f"/{name}/" in mapped]
        victim.kill()
        eventually(lambda: not victim.is_running())
        assert scrape(url, ADMIN_KEY)("recommendations_total") == 20
        program.terminate()
        assert program.wait() == 0
    assert not list(tmp_path.glob("nearkin-scratch-*"))


def test_events_of_a_type_that_the_model_was_not_trained_on_are_counted(tmp_path):
    rows = [(user, item, "buy") for user, item, _ in rows_of(planted())]
    log = nearkin.read(dict(zip(["user", "item", "event"], zip(*rows, strict=True), strict=True)))
    publish(tmp_path, nearkin.train(log, "popular"))
    with serving(tmp_path, http_port=0) as client:
        client.record_events([event("u1", "i1", type=t) for t in ("shown", "shown", "buy", "")])
        client.record_events([event("u1", "i2", type="hide", effect="dislike")])
        client.recommend("u1")
        total = scrape(client.url)
    assert total("untrained_events", type="shown") == total("untrained_events") == 2
