import logging

import pytest

from logs import planted, write_csv
from nearkin.cli.app import main
from nearkin_proto.messages import event
from nearkin_proto.v1.recommender_pb2 import SOURCE_TRAINED
from nearkin_server.training.records import JobRecords
from servers import eventually, serving


@pytest.fixture
def job_file(tmp_path):
    write_csv(planted(), tmp_path / "log.csv")
    path = tmp_path / "job.toml"
    method = '[method]\nname = "spectral"\ndim = 8'
    path.write_text(f'data = "log.csv"\nthreads = 1\n{method}\n[gate]\nkeep_attributes = false')
    return path


def test_a_schedule_fills_an_empty_store_and_skips_a_run_with_nothing_new(
    tmp_path, job_file, caplog
):
    caplog.set_level(logging.INFO, "nearkin_server")
    with serving(tmp_path / "empty", job_file=job_file, retrain_every=0.1) as client:
        eventually(lambda: "nothing changed since version 1" in caplog.text)
        [model] = client.list_models()
    assert (model.serving, len(model.versions)) == (1, 1)


def test_the_log_says_whether_a_job_followed_the_plan_and_what_it_warns_of(
    tmp_path, job_file, caplog
):
    caplog.set_level(logging.INFO, "nearkin_server")
    (tmp_path / "users.csv").write_text("user,age\nu1,30\nu1,30\n")
    job_file.write_text(f'users = "users.csv"\n{job_file.read_text()}')
    with pytest.raises(SystemExit, match="0"):
        main(["train", "--config", str(job_file), "--store", str(tmp_path / "own"), "--seed", "7"])
    with serving(tmp_path / "own", job_file=job_file, retrain_after=1) as client:
        client.record_events([event("newcomer", "i1")])
        eventually(lambda: "searched again: the settings have changed." in caplog.text)
        client.record_events([event("newcomer", "i7")])
        eventually(lambda: "followed the live version's plan." in caplog.text)
    assert any("warns:" in line and "repeat an id" in line for line in caplog.messages)


def test_enough_new_events_start_one_job_among_all_workers(store, job_file):
    settings = {"job_file": job_file, "retrain_after": 3}
    with serving(store, **settings) as client, serving(store, **settings):
        client.record_events([event("newcomer", f"i{number}") for number in (1, 7, 13)])
        eventually(lambda: client.recommend("newcomer").source == SOURCE_TRAINED)
    assert len(JobRecords(store).all()) == 1


@pytest.mark.parametrize(
    ("flags", "words"),
    [(["--retrain-every", "6"], "such as 30m"), (["--retrain-after", "5"], "--config")],
)
def test_a_schedule_that_cannot_run_stops_the_server_from_starting(store, capsys, flags, words):
    with pytest.raises(SystemExit, match="2"):
        main(["serve", "--store", str(store), "--port", "0", *flags])
    assert words in capsys.readouterr().err
