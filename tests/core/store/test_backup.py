import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from zipfile import ZipFile

import pytest

import nearkin
from nearkin.cli.app import main
from nearkin.data.updates import Event, ItemChange
from nearkin.events.database import Database
from nearkin.store import backup
from nearkin.store.store import Store
from nearkin.store.with_log import open_log
from nearkin_proto.messages import event
from servers import eventually, ids, publish, serving, trained
from updates import contents


@pytest.fixture
def run(capsys):
    def run(command, file, store, events=None, *flags, status=0):
        where = ["--store", store, *(["--events", events] if events else [])]
        with pytest.raises(SystemExit) as ended:
            main([command, *map(str, [file, *where, *flags])])
        printed = capsys.readouterr()
        assert ended.value.code == status, printed.err
        return printed.err

    return run


@pytest.fixture
def store(tmp_path):
    """Two models, one of them rolled back, with a little of everything in their logs."""
    for name, seed in ("default", 0), ("default", 1), ("shop", 0):
        publish(tmp_path / "source", trained(seed), name)
    Store(tmp_path / "source").model().rollback()
    for stored in Store(tmp_path / "source").models():
        with open_log(stored) as log:
            log.record([Event("u1", "i5", 2.5, "buy", 1.7e9, "e1"), Event("zoë", stored.name)])
            log.upsert([ItemChange("i7", {"tags": ("茶", "b"), "price": None}, hidden=True)])
            log.delete_user("u2")
    return tmp_path / "source"


def lists(store, events=None, model="default"):
    loaded = nearkin.load(store, model, events=events)
    return [list(loaded.recommend(user).items) for user in ("u1", "u2", "u3", "zoë")]


def everything(store, events=None):
    found = {}
    for stored in Store(store).models():
        with open_log(stored, events) as log:
            versions = {version: stored.identity(version) for version in stored.versions()}
            history = stored.live(), stored.promotions(), contents(log)[:3]
            found[stored.name] = versions, history, lists(store, events, stored.name)
    return found


def test_a_store_moves_to_a_bucket_and_postgres_and_back(
    run, store, bucket, postgres_url, tmp_path, monkeypatch
):
    monkeypatch.delenv("NEARKIN_EVENTS")
    there, file = (f"{bucket.url}/store", postgres_url), f"{bucket.url}/backups/today.zip"
    run("backup", tmp_path / "first.zip", store)
    run("restore", tmp_path / "first.zip", *there)
    run("backup", file, *there)
    run("restore", file, tmp_path / "back")
    assert everything(store) == everything(*there) == everything(tmp_path / "back")
    with open_log(Store(there[0]).model(), postgres_url) as log:
        assert log.record([Event("u1", "i5", type="buy", id="e1"), Event("u1", "i6")]) == 1


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_twenty_backups_under_writes_each_have_all_that_was_acknowledged(
    request, tmp_path, database
):
    url = request.getfixturevalue("postgres_url") if database == "postgres" else None
    source, done, acknowledged = Store(tmp_path / "source"), threading.Event(), []
    publish(tmp_path / "source", trained())
    expected = lists(tmp_path / "source", url)

    def write():
        with open_log(source.model(), url) as log:
            for n in count():
                log.record([Event("writer", "i1", id=f"{n}.{half}") for half in (0, 1)])
                acknowledged.append(n)
                if done.wait(0.002):
                    return

    def retrain():
        while not done.wait(0.01):
            publish(tmp_path / "source", trained())
            source.model().prune(1)

    with ThreadPoolExecutor() as pool, closing(Database(source.storage.root, url)) as log:
        writers, before = [pool.submit(write), pool.submit(retrain)], []
        try:
            for n in range(20):
                eventually(lambda: len(acknowledged) > max(before, default=0))
                before.append(len(acknowledged))
                backup.back_up(source, log, f"{tmp_path}/{n}.zip")
        finally:
            done.set()
    assert [writer.result() for writer in writers] == [None, None]
    for n, batches in enumerate(before):
        with closing(Database(target := tmp_path / str(n))) as log:
            backup.restore(f"{tmp_path}/{n}.zip", Store(target), log, force=False)
        with open_log(Store(target).model()) as log:
            found = [event.id for event in contents(log).events]
        whole = max(batches, len(found) // 2)
        assert found == [f"{batch}.{half}" for batch in range(whole) for half in (0, 1)]
        assert lists(target) == expected


def test_only_force_replaces_a_store_and_its_server_follows(run, store, tmp_path):
    run("backup", file := tmp_path / "backup.zip", store)
    then = everything(store)
    with serving(store) as client:
        publish(store, trained(seed=1))
        client.record_events([event("u1", item) for item in lists(store)[0]])
        now = everything(store)
        assert "--force" in run("restore", file, store, status=2)
        elsewhere = tmp_path / "new", f"sqlite:///{store}/events.sqlite"
        assert "The event log" in run("restore", file, *elsewhere, status=2)
        assert everything(store) == now
        run("restore", file, store, None, "--force")
        assert everything(store) == then
        eventually(lambda: ids(client.recommend("u1")) == lists(store)[0])


def rewritten(file, change):
    with ZipFile(file) as archive:
        members = {name: change(name, archive.read(name)) for name in archive.namelist()}
    with ZipFile(file, "w") as archive:
        for name in filter(members.get, members):
            archive.writestr(name, members[name])


def flip(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


def changing(ending, content):
    return lambda file: rewritten(file, lambda name, old: content if name.endswith(ending) else old)


@pytest.mark.parametrize(
    ("spoil", "status", "words"),
    [
        (lambda file: file.write_bytes(file.read_bytes()[:-100]), 2, "cut off"),
        (flip, 2, "is damaged"),
        (lambda file: file.unlink(), 2, "There is no file"),
        (changing("backup.json", json.dumps({"format": 2})), 1, "Upgrade nearkin"),
        (changing("backup.json", "[]"), 2, "no backup"),
        (changing("events.sqlite", None), 2, "is damaged"),
        (changing("events.sqlite", "text" * 100), 1, "is damaged"),
        (changing("shop/versions/1/0.npy", "text"), 1, "Version 1 of shop"),
    ],
)
def test_a_bad_backup_is_named_and_changes_nothing(run, store, tmp_path, spoil, status, words):
    run("backup", file := tmp_path / "backup.zip", store)
    publish(store, trained(seed=1))
    before = everything(store)
    spoil(file)
    assert words in run("restore", file, store, None, "--force", status=status)
    assert everything(store) == before


def test_a_restore_that_the_bucket_breaks_off_can_be_run_again(run, store, bucket, tmp_path):
    events = f"sqlite:///{tmp_path}/target.sqlite"
    run("backup", file := tmp_path / "backup.zip", store, f"sqlite:///{store}/events.sqlite")
    bucket.relay.request = lambda data: None if b"shop/versions" in data else data
    assert "broke off" in run("restore", file, bucket.url, events, status=1)
    bucket.relay.mend()
    assert not Store(bucket.url).models()
    run("restore", file, bucket.url, events)


def test_a_backup_needs_the_live_version_and_the_log_but_not_an_old_version(
    run, store, tmp_path, caplog
):
    (store / "default/versions/2/0.npy").write_bytes(b"")
    run("backup", file := tmp_path / "backup.zip", store)
    assert "Version 2 of the model default is damaged" in caplog.text
    good = file.read_bytes()
    other = f"sqlite:///{tmp_path}/other.sqlite"
    assert "missing or empty" in run("backup", file, store, other, status=1)
    (store / "default/versions/1/0.npy").write_bytes(b"")
    assert "Version 1 of the model default is damaged" in run("backup", file, store, status=1)
    assert "has no model" in run("backup", file, tmp_path / "nowhere", status=2)
    assert file.read_bytes() == good
