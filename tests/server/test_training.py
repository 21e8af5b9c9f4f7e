import shutil

import psutil
import pytest

import nearkin
from logs import planted, write_csv
from nearkin_proto.messages import event
from nearkin_proto.v1 import models_pb2 as pb
from nearkin_proto.v1.recommender_pb2 import SOURCE_POPULAR, SOURCE_TRAINED
from servers import eventually, ids, publish, refused, serving, trained

QUICK = {"method": "spectral", "options": {"dim": 8}}
LENIENT_GATE = "[gate]\nbeat_popularity = false\nmax_fall = 1000\nkeep_attributes = false"


@pytest.fixture
def log(tmp_path):
    (tmp_path / "data").mkdir()
    return write_csv(planted(), tmp_path / "data" / "log.csv")


def start(client, log):
    """A job's stream, and its first state."""
    stream = client.models.Train(pb.TrainRequest(data=client.upload(log), method="popular"))
    return stream, next(stream)


def test_an_empty_server_trains_on_an_upload_and_serves_the_result(tmp_path, log):
    with serving(tmp_path / "empty") as client:
        assert client.list_models() == []
        with refused("NOT_FOUND"):
            client.recommend("u1")
        states = []
        job = client.train(client.upload(log), progress=states.append, **QUICK)
        reply = client.recommend("u1")
        [model] = client.list_models()
        assert client.get_job(job.id) == job
    assert (job.state, job.promoted, job.version.options["dim"]) == (job.STATE_SUCCEEDED, True, "8")
    assert job.version.metrics["ndcg@20"] > job.version.popularity["ndcg@20"]
    assert any(state.progress.stage for state in states[:-1])
    assert (reply.version, reply.source, len(reply.items)) == (1, SOURCE_TRAINED, 10)
    assert (model.name, model.live, model.serving) == ("default", 1, 1)


def test_a_new_version_holds_the_log_once_and_no_deleted_user(store, log):
    with serving(store, data_folders=(log.parent,)) as client:
        client.record_events([event("newcomer", "i1"), event("newcomer", "i7")])
        client.delete_user("u3")
        job = client.train("log.csv", force=True, **QUICK)
        assert (job.version.events, job.version.users) == (300 * 15 + 2 - 15, 300)
        reply = client.recommend("newcomer")
        assert (reply.version, reply.source) == (2, SOURCE_TRAINED)
        [served] = client.get_vectors(users=["newcomer"]).users
        stored = nearkin.load(store).recommender.user_vectors(["newcomer"])[1][0]
        assert list(served.values) == pytest.approx(stored)
        assert client.rollback().serving == 1
        assert client.recommend("u3").source == SOURCE_POPULAR
        assert not {"i1", "i7"} & set(ids(client.recommend("newcomer", 200)))


def test_a_mistake_in_a_job_ends_its_stream_with_the_remedy(client, log):
    with refused("INVALID_ARGUMENT", "Did you mean spectral?"):
        client.train(client.upload(log), "spectrall")
    assert client.recommend("u1").version == 1


def test_a_job_outlives_its_call_and_another_worker_can_cancel_one(store, log):
    with serving(store) as client, serving(store) as other:
        stream, first = start(client, log)
        stream.cancel()
        _, second = start(client, log)
        assert other.cancel_job(second.id).state == pb.Job.STATE_CANCELLED
        eventually(lambda: other.get_job(first.id).state == pb.Job.STATE_SUCCEEDED)
        job = other.get_job(first.id)
        assert not job.promoted
        assert job.reasons
        assert [version.state for version in other.list_models()[0].versions] == ["live", "refused"]


def test_a_job_whose_process_is_killed_fails_and_the_old_version_serves_on(client, log):
    def job_processes():
        return [p for p in psutil.Process().children() if "spawn_main" in " ".join(p.cmdline())]

    before = job_processes()
    stream, _ = start(client, log)
    [process] = eventually(lambda: set(job_processes()) - set(before))
    process.kill()
    with refused("INTERNAL", "status -9"):
        list(stream)
    assert client.recommend("u1").version == 1


def test_a_request_may_name_only_uploads_and_allowed_files(store, log, tmp_path):
    outside = shutil.copy(log, tmp_path / "outside.csv")
    (log.parent / "link.csv").symlink_to(outside)
    with serving(store, data_folders=(log.parent,)) as client:
        for data in str(outside), "../outside.csv", "link.csv", "", "a\0b":
            with refused("INVALID_ARGUMENT", "data"):
                client.train(data)
        for data in "upload:../../outside.csv", "upload:", "*.csv", "sqlite:///log.csv":
            with refused("NOT_FOUND", "data"):
                client.train(data)
        with refused("INVALID_ARGUMENT", "items"):
            client.train("log.csv", items=str(outside))
        with refused("INVALID_ARGUMENT", "reading.query"):
            client.train("log.csv", reading={"query": "select 1"})


@pytest.mark.parametrize(
    ("name", "content", "code"),
    [
        ("../log.csv", b"a", "INVALID_ARGUMENT"),
        ("..", b"a", "INVALID_ARGUMENT"),
        ("log.csv", b"", "INVALID_ARGUMENT"),
        ("log.csv", b"a" * 101, "RESOURCE_EXHAUSTED"),
    ],
)
def test_a_refused_upload_leaves_nothing_behind(tmp_path, name, content, code):
    with serving(tmp_path, largest_upload=100) as client, refused(code):
        client.models.Upload(iter([pb.UploadRequest(name=name, chunk=content)]))
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.parametrize("id", ["", "../default/CURRENT", "0" * 32])
def test_an_unknown_job_is_not_found(client, id):
    for call in client.get_job, client.cancel_job:
        with refused("NOT_FOUND", "no job"):
            call(id)


def test_a_job_takes_the_gate_and_keep_of_its_models_job_file(store, log):
    (job_file := log.with_name("job.toml")).write_text(f"keep = 1\n{LENIENT_GATE}")
    for _ in range(2):
        publish(store, trained())
    with serving(store, job_file=job_file) as client:
        job = client.train(client.upload(log), "popular", settings={"seed": 7})
        assert job.promoted
        assert [version.number for version in client.list_models()[0].versions] == [3, 4]
    assert nearkin.load(store).manifest.seed == 7


def test_a_request_without_items_takes_those_of_the_job_file(tmp_path, log):
    rows = (f"Tea {number},i{number},{number}" for number in range(120))
    log.with_name("items.csv").write_text("\n".join(["title,code,price", *rows]))
    job_file = log.with_name("job.toml")
    job_file.write_text('items = "items.csv"\n[reading]\nitems_id = "code"')
    with serving(tmp_path / "empty", job_file=job_file) as client:
        client.train(client.upload(log), "popular")
    assert nearkin.load(tmp_path / "empty").trained.catalog.title("i7") == "Tea 7"


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"keep": 1}, "no keep"), ({"device": "cuda"}, "no device"), ({"split": "x"}, "one of time")],
)
def test_a_request_may_choose_only_the_settings_that_are_a_callers(client, log, settings, words):
    with refused("INVALID_ARGUMENT", words):
        client.train(client.upload(log), settings=settings)


HANGING = """
import time

import nearkin
from nearkin.store.store import StoredModel


def hang(*_):
    open({sign!r}, "w").close()
    time.sleep(600)


@nearkin.hookimpl
def embedders():
    StoredModel.{step} = hang
    return []
"""


@pytest.mark.parametrize(
    ("step", "ending", "serving_version"),
    [("promote", pb.Job.STATE_CANCELLED, 1), ("prune", pb.Job.STATE_SUCCEEDED, 2)],
)
def test_a_job_that_is_cancelled_late_says_what_became_of_its_version(
    store, log, step, ending, serving_version
):
    sign = log.with_name("hanging")
    log.with_name("hang.py").write_text(HANGING.format(sign=str(sign), step=step))
    (job_file := log.with_name("job.toml")).write_text(f'plugin = "hang.py"\n{LENIENT_GATE}')
    with serving(store, job_file=job_file) as client:
        _, job = start(client, log)
        eventually(sign.exists)
        job = client.cancel_job(job.id)
        assert client.recommend("u1").version == serving_version
        assert client.get_job(job.id) == job
    assert (job.state, job.version.number, job.promoted) == (ending, 2, serving_version == 2)
