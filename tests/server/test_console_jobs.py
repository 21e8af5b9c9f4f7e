"""The pages that follow what happens: jobs, and a store that is still empty."""

import os
import shlex
import subprocess
import sys
import time
from contextlib import ExitStack

import grpc
import pytest
from selenium.webdriver import ActionChains, Keys

from browsers import visiting
from logs import planted, write_csv
from nearkin.plugin.run import quiet
from nearkin.store.store import Store
from nearkin_proto.v1 import models_pb2 as pb
from nearkin_proto.v1.models_pb2_grpc import ModelsStub
from nearkin_server.training.records import JobRecords
from servers import eventually, serving


@pytest.fixture
def client(store):
    with serving(store, http_port=0) as client:
        yield client


def test_an_empty_stores_command_fills_it(browser, tmp_path, monkeypatch):
    log = write_csv(planted(), tmp_path / "log.csv")
    monkeypatch.chdir(tmp_path)
    with serving("my store", http_port=0) as client, visiting(browser, client.url) as visitor:
        visitor.open("/")
        words = [str(log) if w == "DATA" else w for w in shlex.split(visitor.texts("#command")[0])]
        command = [sys.executable, "-m", *words, "--method", "popular"]
        subprocess.run(command, cwd=tmp_path.parent, check=True)
        eventually(lambda: visitor.texts("h2") == ["default"])


def test_an_empty_store_shows_its_first_job_running_and_failed(browser, tmp_path):
    (tmp_path / "log.csv").write_text("user,colour,shape\nann,red,round\nbob,blue,flat\n")
    (tmp_path / "job.toml").write_text('data = "log.csv"')
    settings = {"http_port": 0, "job_file": tmp_path / "job.toml", "retrain_every": 3600}
    with (
        serving(tmp_path / "store", **settings) as client,
        visiting(browser, client.url) as visitor,
    ):
        eventually(JobRecords(tmp_path / "store").all)
        visitor.open("/")
        assert visitor.texts("main .badge") in (["running"], ["failed"])
        [error] = eventually(lambda: visitor.texts("#ended .alert"))
        assert "Name one with reading.item." in error
        assert f"--config {tmp_path / 'job.toml'}" in visitor.texts("#command")[0]


def test_jobs_appear_unasked_and_are_cancelled_by_keyboard(visitor, client, store):
    def press(*keys):
        ActionChains(visitor.browser).send_keys(*keys).perform()
        return visitor.browser.switch_to.active_element

    visitor.open("/jobs")
    (store.parent / "log.csv").write_text("user,item\nann,tent\n")
    data = client.upload(store.parent / "log.csv")
    holding_them_up = Store(store).model().turn_to_train(quiet)
    with holding_them_up, grpc.insecure_channel(client.address) as channel:
        jobs = [next(ModelsStub(channel).Train(pb.TrainRequest(data=data))).id for _ in range(3)]
        eventually(lambda: visitor.texts("#under-way .badge") == ["running", "queued", "queued"])
        assert visitor.texts("#under-way code") == [id[:8] for id in jobs]
        while (focus := press(Keys.TAB)).get_attribute("popovertarget") != f"cancel-{jobs[2]}":
            pass
        client.cancel_job(jobs[0])
        eventually(lambda: visitor.texts("#under-way .badge") == ["running", "queued"])
        assert visitor.browser.switch_to.active_element == focus
        assert press(Keys.ENTER).text == "Not now"
        client.cancel_job(jobs[1])
        eventually(lambda: visitor.texts("#under-way .badge") == ["running"])
        assert visitor.texts(":popover-open h2") == [
            f"Cancel job {jobs[2][:8]} of the model default?"
        ]
        press(Keys.TAB, Keys.ENTER)
        eventually(lambda: visitor.texts("#ended .badge") == ["cancelled"] * 3)


def test_a_job_whose_server_was_killed_does_not_seem_to_run(browser, store):
    def age(seconds):
        os.utime(store / ".jobs" / f"{job.id}.json", (time.time() - seconds,) * 2)

    progress = pb.Progress(stage="fitting <b>", done=3, total=8)
    job = pb.Job(id="a" * 32, model="default", state=pb.Job.STATE_RUNNING, progress=progress)
    with ExitStack() as server:
        url = server.enter_context(serving(store, http_port=0)).url
        with visiting(browser, url) as visitor:
            JobRecords(store).write(job)
            age(-100)
            visitor.open("/jobs")
            assert "fitting <b>, 3 of 8" in visitor.texts("#under-way .note")
            age(6)
            eventually(lambda: visitor.texts("main .badge") == ["silent"])
            server.close()
            eventually(visitor.all("#lost")[0].is_displayed)
            age(31)
            with serving(store, http_port=int(url.rpartition(":")[2])):
                eventually(lambda: visitor.texts("main .badge") == ["failed"])
                assert not visitor.all("#lost")[0].is_displayed()
