"""A model whose event log is emptied, swapped or set back, under a server or between two."""

import shutil
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

import nearkin
from nearkin.data.updates import Event
from nearkin.errors import StoreError
from nearkin.events import tables
from nearkin.events.database import Database
from nearkin.events.log import EventLog
from nearkin.store.log_owner import adopt_log
from nearkin.store.store import Store
from nearkin_proto.messages import event, item
from nearkin_proto.v1.recommender_pb2 import SOURCE_POPULAR
from servers import eventually, ids, publish, refused, serving, trained


@pytest.fixture(params=["sqlite", "postgres"])
def url(request):
    return request.getfixturevalue("postgres_url") if request.param == "postgres" else None


@pytest.fixture
def database(url, tmp_path):
    publish(tmp_path, trained())
    with closing(Database(tmp_path, url)) as database:
        yield database


def dump(database):
    with database.snapshot() as connection:
        return {
            t: connection.execute(t.select()).mappings().all()
            for t in tables.metadata.sorted_tables
        }


def put_back(database, dumped):
    with database.transaction() as connection:
        for table, rows in dumped.items():
            connection.execute(table.delete())
            for row in rows:
                connection.execute(table.insert(), dict(row))


def publish_trained_on(log, store):
    mark, model = log.since().until, trained()
    manifest = replace(model.manifest, watermark=mark.entry, event_log=mark.log)
    return publish(store, replace(model, manifest=manifest))


@pytest.mark.parametrize("is_rolled_back", [False, True])
def test_writes_to_a_log_older_than_a_version_count_and_that_is_reported(
    database, url, tmp_path, caplog, is_rolled_back
):
    (log := EventLog(database, "default")).record([Event("u9", "i1")])
    old, stored = dump(database), Store(tmp_path).model()
    log.record([Event("u9", "i2")] * 50)
    newer = publish_trained_on(log, tmp_path)
    if is_rolled_back:
        stored.rollback()
    put_back(database, old)
    with serving(tmp_path, events=url) as client:
        assert "ends at entry 1, and had reached 51" in caplog.text
        best = ids(client.recommend("u1"))[0]
        client.record_events([event("u1", best)])
        client.delete_user("u2")
        assert best not in ids(client.recommend("u1"))
    stored.promote(newer)
    with serving(tmp_path, events=url) as client:
        assert best not in ids(client.recommend("u1"))
        assert client.recommend("u2").source == SOURCE_POPULAR


def test_running_servers_agree_with_a_log_that_is_set_back(database, url, tmp_path, caplog):
    with serving(tmp_path, events=url) as one, serving(tmp_path, events=url) as other:
        one.record_events([event("u9", "i1")])
        old, (lost, new, *_) = dump(database), ids(one.recommend("u1"))
        one.record_events([event("u1", lost)])
        eventually(lambda: lost not in ids(other.recommend("u1")))
        put_back(database, old)
        one.record_events([event("u1", new), event("u8", "i1")])
        fresh = list(nearkin.load(tmp_path, events=url).recommend("u1").items)
        assert (lost in fresh, new in fresh) == (True, False)
        assert ids(one.recommend("u1")) == fresh
        eventually(lambda: ids(other.recommend("u1")) == fresh)
    assert "has been set back" in caplog.text


@pytest.mark.parametrize("words", ["is missing or empty", "is another one"])
def test_a_lost_log_brings_nothing_back_until_another_is_adopted(database, url, tmp_path, words):
    empty = dump(database)
    with serving(tmp_path, events=url) as running:
        best = ids(running.recommend("u1"))[0]
        running.upsert_items([item(best, hidden=True)])
        put_back(database, empty)
        if "another" in words:
            EventLog(database, "default").record([Event("u9", "i1")])
        with refused("FAILED_PRECONDITION", words, "adopt-log"):
            running.record_events([event("u1", "i1")])
        assert best not in ids(running.recommend("u1"))
        with serving(tmp_path, events=url) as restarted:
            with refused("FAILED_PRECONDITION", words):
                restarted.recommend("u1")
            adopt_log(Store(tmp_path).model(), database)
            eventually(lambda: restarted.list_models()[0].serving)
            assert best in ids(restarted.recommend("u1"))
        running.record_events([event("u1", best)])


def test_a_store_of_the_first_release_learns_its_log_and_then_misses_it(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "release/stores/format-1.zip", tmp_path)
    nearkin.load(tmp_path, "dot")
    (tmp_path / "events.sqlite").write_bytes(b"")
    with pytest.raises(StoreError, match="missing or empty"):
        nearkin.load(tmp_path, "dot")


def test_without_a_record_of_its_log_a_version_misses_the_one_it_was_trained_on(tmp_path):
    with closing(Database(tmp_path)) as database:
        (log := EventLog(database, "default")).record([Event("u9", "i1")])
        publish_trained_on(log, tmp_path)
    for name in "default/state.json", "events.sqlite":
        (tmp_path / name).unlink()
    with pytest.raises(StoreError, match="missing or empty"):
        nearkin.load(tmp_path)
