"""Removing a model, and using its name again."""

import shutil
from contextlib import closing

import grpc
import pytest

from command_runner import runner
from logs import planted, write_csv
from nearkin.events import tables
from nearkin.events.database import Database
from nearkin.plugin.run import quiet
from nearkin.store.store import Store
from nearkin_proto.messages import event, item
from servers import eventually, publish, refused, serving, trained
from web import fetch


@pytest.fixture
def run(capsys):
    return runner(capsys)


def is_unknown(client):
    try:
        client.recommend("u1")
    except grpc.RpcError as error:
        return error.code() == grpc.StatusCode.NOT_FOUND
    return False


def models_with_rows(store, url=None):
    found = set()
    with closing(Database(Store(store).storage.root, url)) as database:  # noqa: SIM117
        with database.snapshot() as connection:
            for table in tables.metadata.sorted_tables:
                if "model" in table.c:
                    found |= {row.model for row in connection.execute(table.select())}
    return found


def test_a_removed_model_is_gone_from_every_server_and_its_name_starts_clean(place, run, tmp_path):
    where = place.location
    for name in "default", "other":
        publish(where, trained(), name)
    with serving(where, events=place.events) as one, serving(where, events=place.events) as two:
        for one.model in "other", "default":
            one.record_events([event("old-user", f"i{number}") for number in range(5)])
            one.upsert_items([item("i1", hidden=True)])
            one.delete_user("u2")
        one.delete_model("default")
        assert is_unknown(one)
        eventually(lambda: is_unknown(two))
        assert [model.name for model in two.list_models()] == ["other"]
        assert not Store(where).storage.times("default")
        assert not list(Store(where).storage.local.glob("default/*/[!.]*"))
        assert models_with_rows(where, place.events) == {"other"}

        log = write_csv(planted(), tmp_path / "log.csv")
        run("train", log, "--method=popular", "--store", where)
        assert Store(where).model().manifest(1).data.users == len(planted().users)
        assert two.recommend("u1").version == 1
        assert two.record_events([event("u1", "i1")]).recorded == 1


def test_a_model_whose_folder_is_deleted_is_unknown_and_hands_on_no_users(store, run, tmp_path):
    train = (
        "train",
        write_csv(planted(), tmp_path / "log.csv"),
        "--method=popular",
        "--store",
        store,
    )
    with serving(store) as client:
        client.record_events([event("old-user", "i1")])
        shutil.rmtree(store / "default")
        eventually(lambda: is_unknown(client), patience=20)
    assert "remove-model" in run(*train, status=1)
    assert "is removed" in run("remove-model", "default", "--store", store)
    run(*train)
    assert Store(store).model().manifest(1).data.users == len(planted().users)


def test_a_store_that_is_away_as_a_whole_leaves_its_models_serving(store, tmp_path):
    with serving(store, http_port=0) as client:
        store.rename(tmp_path / "away")
        eventually(lambda: "following: store" in fetch(f"{client.url}/readyz").text, patience=20)
        assert client.recommend("u1").items
        (tmp_path / "away").rename(store)
        eventually(lambda: fetch(f"{client.url}/readyz").status == 200)


def test_a_removal_needs_the_name_of_a_model_that_no_job_trains(client, store):
    with refused("INVALID_ARGUMENT", "model is empty"):
        client.delete_model("")
    with refused("INVALID_ARGUMENT", "cannot be a model's name"):
        client.delete_model("..")
    with refused("NOT_FOUND", "no model absent"):
        client.delete_model("absent")
    assert not (store / "absent").exists()
    with Store(store).model().turn_to_train(quiet), refused("FAILED_PRECONDITION", "A job"):
        client.delete_model("default")
    assert client.recommend("u1").items


@pytest.mark.parametrize("has_the_model", [True, False])
def test_a_removal_spares_the_log_of_another_stores_model(store, run, tmp_path, has_the_model):
    run("record", "u1", "i1", "--store", store)
    staging = tmp_path / "staging"
    publish(staging, trained(), "default" if has_the_model else "other")
    events = f"sqlite:///{store}/events.sqlite"
    refusal = run("remove-model", "default", "--store", staging, "--events", events, status=1)
    assert f"store {store}" in refusal
    assert models_with_rows(store) == {"default"}


def test_a_lock_whose_file_went_with_its_model_has_one_holder_again(store):
    first, second = (Store(store).storage.lock("default/schedule.lock") for _ in range(2))
    assert first.take()
    shutil.rmtree(store / "default")
    assert second.take()
    assert not first.take()
    second.release()
