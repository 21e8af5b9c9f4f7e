import asyncio
import resource
from contextlib import closing
from http.client import HTTPConnection
from types import SimpleNamespace

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from nearkin.errors import UnavailableError
from nearkin.events.log import EventLog
from nearkin.plugin.registry import Registry
from nearkin.store.store import Store
from nearkin_proto import Client
from nearkin_proto.messages import item
from nearkin_proto.v1.recommender_pb2 import SOURCE_POPULAR
from nearkin_server.serving.live_model import LiveModel
from servers import eventually, publish, serve_program, serving, trained
from web import fetch, scrape


def test_a_server_that_ran_out_of_files_says_so_and_catches_up(store, capfd):
    publish(store, trained(seed=1))
    with serve_program(store, "--http-port", 0) as server, Client(server.address) as client:
        url = server.stdout.readline().split()[-1]
        with closing(HTTPConnection(url.removeprefix("http://"))) as kept:

            def readiness():
                kept.request("GET", "/readyz")
                with kept.getresponse() as reply:
                    reply.read()
                    return reply.status

            assert (readiness(), client.recommend("u1").version) == (200, 2)
            limits = resource.prlimit(server.pid, resource.RLIMIT_NOFILE)
            resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
            Store(store).model().rollback()
            eventually(lambda: readiness() == 503)
            assert client.recommend("u1").version == 2
            resource.prlimit(server.pid, resource.RLIMIT_NOFILE, limits)
        eventually(lambda: client.recommend("u1").version == 1, patience=20)
        client.delete_user("u1")
        client.upsert_items([item("i1", hidden=True)])
        assert client.recommend("u1").source == SOURCE_POPULAR
        eventually(lambda: fetch(f"{url}/readyz").json == {"status": "ready"})
        total = scrape(url)
    assert total("task_errors_total") > total("workers_behind") == 0
    log = capfd.readouterr().err
    assert "Too many open files" in log
    assert "has caught up" in log


def test_a_task_outlives_an_error_that_nobody_foresaw(store, monkeypatch, caplog):
    with serving(store, http_port=0) as client:
        with monkeypatch.context() as patch:
            patch.setattr(Store, "models", lambda _: 1 / 0)
            eventually(lambda: "following: store" in fetch(f"{client.url}/readyz").text)
        publish(store, trained(), "second")
        eventually(lambda: scrape(client.url)("serving_version", model="second"))
    [logged] = [record for record in caplog.records if record.levelname == "ERROR"]
    assert logged.exc_info[0] is ZeroDivisionError


def test_a_schedule_that_cannot_start_its_job_is_behind_but_ready(store, tmp_path):
    (job_file := tmp_path / "job.toml").write_text('data = "log.csv"')
    with serving(store, http_port=0, job_file=job_file, retrain_every=0.1) as client:
        job_file.write_text("data = ")
        eventually(lambda: scrape(client.url)("workers_behind", task="schedule", model="default"))
        reply = fetch(f"{client.url}/readyz")
    assert (reply.status, reply.json["behind"]) == (200, ["schedule"])


def test_only_the_recommenders_health_needs_a_model(tmp_path):
    def status(service):
        reply = health.Check(HealthCheckRequest(service=service))
        return HealthCheckResponse.ServingStatus.Name(reply.status)

    services = "", "nearkin.v1.Models", "nearkin.v1.Recommender"
    with serving(tmp_path) as client, grpc.insecure_channel(client.address) as channel:
        health = HealthStub(channel)
        assert list(map(status, services)) == ["SERVING", "SERVING", "NOT_SERVING"]
        watched = health.Watch(HealthCheckRequest(service=services[-1]), timeout=60)
        assert next(watched).status == HealthCheckResponse.NOT_SERVING
        publish(tmp_path, trained())
        assert next(watched).status == HealthCheckResponse.SERVING
        assert list(map(status, services)) == 3 * ["SERVING"]


def test_a_worker_that_cannot_read_the_log_answers_but_is_not_ready(store, monkeypatch):
    def fail(*_):
        raise UnavailableError("The event log is down.")

    with serving(store, http_port=0) as client:
        with monkeypatch.context() as patch:
            patch.setattr(EventLog, "since", fail)
            client.delete_user("u1")
            assert client.recommend("u2").items
            assert "following: events" in fetch(f"{client.url}/readyz").text
            assert scrape(client.url)("workers_behind", task="events", model="default") == 1
        eventually(lambda: fetch(f"{client.url}/readyz").status == 200)
        assert client.recommend("u1").source == SOURCE_POPULAR


def test_a_worker_whose_new_version_is_damaged_is_behind_but_ready(store):
    with serving(store, http_port=0) as client:
        Store(store).model().add(trained(), Registry())
        (store / "default/versions/2/manifest.json").write_text("{}")
        (store / "default/CURRENT").write_text("2")
        ready = {"status": "ready", "behind": ["version"]}
        eventually(lambda: fetch(f"{client.url}/readyz").json == ready)


def test_a_poll_that_is_cancelled_just_as_the_log_answers_ends():
    """Otherwise the poll would go on, and the server would never stop."""

    async def cancel_a_poll():
        answer = asyncio.get_running_loop().create_future()
        model = SimpleNamespace(catch_up=lambda: answer)
        poll = asyncio.create_task(LiveModel.await_the_log(model))
        await asyncio.sleep(0)
        answer.set_result(None)
        poll.cancel()
        await asyncio.wait([poll])
        return poll.cancelled()

    assert asyncio.run(cancel_a_poll())
