"""A log knows its store."""

import shutil

import pytest

from logs import planted, write_csv


@pytest.fixture(params=["sqlite", "postgres"])
def log(request, tmp_path):
    if request.param == "postgres":
        return "--events", request.getfixturevalue("postgres_url")
    return "--events", f"sqlite:///{tmp_path}/production.sqlite"


@pytest.fixture
def train(run, tmp_path):
    data = write_csv(planted(), tmp_path / "log.csv")
    return lambda *flags, **more: run("train", data, "--method=popular", "--force", *flags, **more)


@pytest.fixture
def production(run, train, log, tmp_path):
    train(*(where := ("--store", tmp_path / "production", *log)))
    run("record", "u1", "i1", *where)
    return where


@pytest.mark.parametrize("origin", ["new", "trained", "restored"])
def test_another_store_is_refused_until_it_adopts_the_log(
    run, train, production, log, tmp_path, origin
):
    staging = "--store", tmp_path / "staging"
    if origin == "trained":
        train(*staging)
    elif origin == "restored":
        run("backup", tmp_path / "backup.zip", *production)
        run("restore", tmp_path / "backup.zip", *staging)
        run("recommend", "u1", *staging)
    refusal = train(*staging, *log, status=1)
    assert f"in the store {tmp_path / 'production'}" in refusal
    assert "adopt-log" in refusal
    if origin != "new":
        run("prune", "--keep", 1, "--events-older-than", "1s", *staging, *log, status=1)
    run("record", "u1", "i2", *production)
    run("adopt-log", *staging, *log)
    train(*staging, *log)
    assert "belongs to another" in run("record", "u1", "i3", *production, status=1)


def test_a_store_that_has_moved_keeps_its_log(run, production, log, tmp_path):
    shutil.move(tmp_path / "production", tmp_path / "moved")
    assert "recorded: 1" in run("record", "u1", "i2", "--store", tmp_path / "moved", *log)


def test_a_new_model_is_refused_the_events_of_an_earlier_one_of_its_name(
    train, production, tmp_path
):
    shutil.rmtree(tmp_path / "production/default")
    assert "remove-model" in train(*production, status=1)
