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
