"""A server's job ends with all its processes and files, whatever its plugin does."""

import gzip
import tempfile
from pathlib import Path

import psutil
import pytest

from logs import planted, write_csv
from nearkin_proto.v1 import models_pb2 as pb
from nearkin_server.training import schedule
from nearkin_server.training.records import JobRecords
from servers import eventually, refused, serving

PLUGIN = """
import multiprocessing, os, sys, time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import nearkin


def hang(*pids):
    sign = Path(__file__).with_name("pids.partial")
    sign.write_text(" ".join(map(str, [os.getpid(), *pids])))
    sign.rename(sign.with_suffix(""))
    time.sleep(600)


def hang_with_a_pool():
    pool = multiprocessing.get_context("fork").Pool(1)
    pool.apply_async(time.sleep, [600])
    hang(*(child.pid for child in multiprocessing.active_children()))


def hang_in_reading(frame, event, argument):
    if frame.f_code.co_name == "read_events":
        hang()


@dataclass(frozen=True)
class Unruly(nearkin.Embedder):
    name = "unruly"

    def fit(self, graph, run):
        {fit}
        return nearkin.Embedding(np.ones((len(graph.users), 2)), np.ones((len(graph.items), 2)))


@nearkin.hookimpl
def embedders():
    {load}
    return [Unruly]
"""


@pytest.fixture
def log(tmp_path):
    return write_csv(planted(), tmp_path / "log.csv")


@pytest.fixture
def with_plugin(tmp_path):
    def serve(fit="", load="", **settings):
        (tmp_path / "unruly.py").write_text(PLUGIN.format(fit=fit, load=load))
        (tmp_path / "job.toml").write_text('plugin = "unruly.py"')
        return serving(tmp_path / "empty", job_file=tmp_path / "job.toml", **settings)

    return serve


def start(client, log):
    return client.models.Train(pb.TrainRequest(data=client.upload(log), method="unruly"), 90)


def hanging_processes(folder):
    eventually((folder / "pids").exists)
    return [psutil.Process(int(pid)) for pid in (folder / "pids").read_text().split()]


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_killed_job_fails_at_once_with_its_plugins_children(with_plugin, log):
    with with_plugin(fit="hang_with_a_pool()") as client:
        stream = start(client, log)
        job, worker = hanging_processes(log.parent)
        job.kill()
        with refused("INTERNAL", "status -9"):
            list(stream)
        eventually(lambda: has_ended(worker))
        assert client.train(client.upload(log), "popular").promoted


def test_a_job_that_hangs_is_stopped_at_its_time_limit(with_plugin, log):
    with (
        with_plugin(load="hang()", job_time_limit=1) as client,
        refused("DEADLINE_EXCEEDED", "--job-time-limit"),
    ):
        list(start(client, log))


def test_a_cancelled_job_leaves_no_unpacked_export(with_plugin, log, tmp_path, monkeypatch):
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    packed = Path(f"{log}.gz")
    packed.write_bytes(gzip.compress(log.read_bytes()))

    def copies():
        files = filter(Path.is_file, temporary.rglob("*"))
        return [path for path in files if b"u299" in path.read_bytes()]

    with with_plugin(load="sys.setprofile(hang_in_reading)") as client:
        job = next(start(client, packed))
        hanging_processes(tmp_path)
        assert copies()
        assert client.cancel_job(job.id).state == pb.Job.STATE_CANCELLED
        assert not copies()


def test_a_plugin_may_report_fractions_of_progress(with_plugin, log):
    fit = "run.progress('a', 1.75, 2.5, loss=np.float32(1)); run.progress('b', 1, np.inf)"
    with with_plugin(fit=fit) as client:
        assert list(start(client, log))[-1].promoted


@pytest.mark.parametrize(
    ("fit", "code"), [("sys.exit()", "FAILED_PRECONDITION"), ("1 / 0", "INTERNAL")]
)
def test_a_plugins_exit_or_crash_is_named_as_its_failure(with_plugin, log, fit, code):
    with with_plugin(fit=fit) as client, refused(code, "method unruly"):
        list(start(client, log))


def test_a_scheduled_job_that_failed_is_tried_again_before_its_period(tmp_path, monkeypatch):
    monkeypatch.setattr(schedule, "_SECONDS_UNTIL_FIRST_RETRY", 0.5, raising=False)
    job_file = tmp_path / "job.toml"
    job_file.write_text('data = "late.csv"\nmethod = "popular"')
    records = JobRecords(tmp_path / "empty")
    with serving(tmp_path / "empty", job_file=job_file, retrain_every=86_400):
        eventually(lambda: any(job.state == pb.Job.STATE_FAILED for job in records.all()))
        write_csv(planted(), tmp_path / "log.csv").rename(tmp_path / "late.csv")
        eventually(lambda: records.all()[0].promoted, patience=60)
