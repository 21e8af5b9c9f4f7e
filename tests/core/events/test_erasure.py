"""A deleted user is nowhere in the log, and does not come back."""

import math
import random
import re
import subprocess
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

import nearkin
from nearkin.data.updates import START, Event, ItemChange
from nearkin.events import tables
from nearkin.events.copying import copying
from nearkin.events.database import Database
from nearkin.events.impressions import Impression, ImpressionLog, request_id
from nearkin.events.log import EventLog
from nearkin.plugin.registry import Registry
from nearkin.store import backup
from nearkin.store.erasure import erase_deleted_users
from nearkin.store.store import Store
from nearkin.store.with_log import log_of
from postgres import programs
from servers import publish, trained
from updates import contents, to_old_format

ADDRESS = "ann@example.org"


@pytest.fixture(params=["sqlite", "postgres"])
def shop(request, tmp_path):
    url = request.getfixturevalue("postgres_url") if request.param == "postgres" else None
    folder = tmp_path / "store"
    publish(folder, trained())
    with closing(Database(folder, url)) as database:
        store = Store(folder)
        file = str(tmp_path / "backup.zip")
        yield SimpleNamespace(
            folder=folder,
            url=url,
            log=log_of(store.model(), database),
            back_up=lambda: backup.back_up(store, database, file),
            restore=lambda: backup.restore(file, store, database, force=True),
            source=lambda user: nearkin.load(folder, events=url).recommend(user).source,
        )


def stored_bytes(shop):
    if shop.url is None:
        return b"".join(file.read_bytes() for file in shop.folder.glob("events.sqlite*"))
    command = [programs() / "pg_dump", shop.url.replace("+psycopg", "")]
    return subprocess.run(command, capture_output=True, check=True).stdout


def show(log, user):
    shown = Impression(request_id(time.time()), "spring", "1", user, time.time(), 1, ["i1"], 0)
    ImpressionLog(log).add([shown], {})


def test_a_deleted_id_is_nowhere_in_the_database(shop):
    shop.log.record([Event(ADDRESS, "i1", id="order-1"), Event("bob@example.org", "i2")])
    show(shop.log, ADDRESS)
    assert ADDRESS.encode() in stored_bytes(shop)
    shop.log.delete_user(ADDRESS)
    assert ADDRESS.encode() not in stored_bytes(shop)
    assert b"bob@example.org" in stored_bytes(shop)


@pytest.mark.parametrize("shop", ["sqlite"], indirect=True)
def test_no_page_of_a_busy_log_keeps_a_deleted_id(shop):
    chance = random.Random(0)
    users = [f"<{chance.getrandbits(chance.randint(40, 400)):x}>" for _ in range(10_000)]
    gone = set(users[:3000])
    shop.log.record([Event(chance.choice(users), "i1") for _ in range(40_000)])
    with shop.log.database.transaction() as connection:  # as many deletions would, but at once
        connection.execute(tables.events.delete().where(tables.events.c.user_id.in_(gone)))
    shop.log.delete_user(users[0])
    erase_deleted_users(Store(shop.folder).model(), shop.log, Registry())
    found = {name.decode() for name in re.findall(rb"<[0-9a-f]+>", stored_bytes(shop))}
    assert len(found) > 6000
    assert found & gone == set()


@pytest.mark.parametrize("shop", ["sqlite"], indirect=True)
def test_the_file_is_written_anew_only_when_an_erasure_is_due(shop):
    def size():
        return (shop.folder / "events.sqlite").stat().st_size

    shop.log.record([Event(ADDRESS, f"i{number}") for number in range(2000)])
    shop.log.delete_user(ADDRESS)
    before = size()
    shop.log.database.sweep(time.time() - 86_400)
    assert size() == before
    shop.log.database.sweep(math.inf)
    assert size() < before


def test_two_logs_hash_an_id_differently(shop):
    other = EventLog(shop.log.database, "other")
    for log in shop.log, other:
        log.delete_user(ADDRESS)
    assert len({contents(log).deleted.rows[0].digest for log in (shop.log, other)}) == 2


def test_the_log_tells_who_was_deleted_after_a_place_and_when(shop):
    start = time.time()
    shop.log.delete_user("a")
    mark = shop.log.since().until
    shop.log.delete_user("b")
    found = shop.log.deleted_among("abc", START)
    assert start <= found.pop("a") <= found.pop("b") <= time.time()
    assert not found
    assert list(shop.log.deleted_among("abc", mark)) == ["b"]


def test_a_batch_that_is_sent_again_brings_no_deleted_user_back(shop):
    batch = [Event("u1", "i1", id="1"), Event("u1", "i2", time=1e9), Event("u2", "i1", id="2")]
    shop.log.record(batch[:2])
    shop.log.delete_user("u1")
    assert shop.log.record(batch) == 1
    assert shop.source("u1") == "popular"
    afresh = [Event("u1", "i1", id="3"), Event("u1", "i2", time=time.time()), Event("u1", "i3")]
    assert shop.log.record(afresh) == 3


@pytest.mark.parametrize("had_a_log", [True, False])
def test_a_restore_brings_no_deleted_user_back(shop, had_a_log):
    batch = [Event(ADDRESS, "i1", id="1"), Event("u1", "i1", id="2")]
    if had_a_log:
        shop.log.record(batch)
        show(shop.log, ADDRESS)
    shop.back_up()
    shop.log.record(batch)
    for user in ADDRESS, "u1":
        shop.log.delete_user(user)
    for _ in range(2):
        shop.restore()
        assert ADDRESS.encode() not in stored_bytes(shop)
        assert shop.log.record(batch) == 0
        sources = [shop.source(user) for user in (ADDRESS, "u1", "u2")]
        assert sources == ["popular", "popular", "trained"]
        assert len(contents(shop.log).deleted) == 2


def test_a_restore_keeps_what_a_user_did_between_their_deletion_and_the_backup(shop):
    shop.log.delete_user("u1")
    shop.log.record([Event("u1", "i1")])
    shop.back_up()
    shop.restore()
    assert [event.item for event in contents(shop.log).events] == ["i1"]


@pytest.mark.parametrize("number", [1, 2])
def test_a_log_of_an_old_format_opens_whole_and_loses_its_deleted_ids(shop, number):
    events = [Event("u1", "i1", 2.5, "buy", 1e9, "order-1"), Event("u3", "i2", time=2e8)]
    change = ItemChange("i7", {"price": 5.0}, hidden=True)
    shop.log.record(events)
    shop.log.upsert([change])
    for user in ADDRESS, "u2":
        shop.log.delete_user(user)
    end = shop.log.since().until
    to_old_format(shop.log, number, deleted=[ADDRESS, "u2"])
    assert ADDRESS.encode() in stored_bytes(shop)
    with closing(Database(shop.folder, shop.url)) as database:
        log = log_of(Store(shop.folder).model(), database)
        found = contents(log)
        assert (sorted(found.events, key=str), found.items, found.until) == (events, [change], end)
        assert ADDRESS.encode() not in stored_bytes(shop)
        assert list(log.deleted_among(["u1", "u2", ADDRESS])) == ["u2", ADDRESS]
        assert log.record([events[0], Event("u1", "i9", type="buy", id="order-1")]) == 1
    assert shop.source("u2") == "popular"


def test_a_backup_of_an_old_format_repeats_no_deletion_and_undoes_none(shop, tmp_path):
    """The backup and the log are each migrated, and must still agree on the first deletion."""
    shop.log.delete_user("u1")
    shop.log.record([Event("u1", "i1"), Event("u2", "i2")])
    with closing(Database(tmp_path)) as copy:
        with copying(shop.log.database, copy, ["default"]):
            pass
        for log in shop.log, EventLog(copy, "default"):
            to_old_format(log, 2, deleted=["u1"])
    with closing(Database(tmp_path)) as copy, closing(Database(shop.folder, shop.url)) as database:
        (log := EventLog(database, "default")).delete_user("u2")
        with copying(copy, database, ["default"]):
            pass
        assert [event.user for event in contents(log).events] == ["u1"]
        assert list(log.deleted_among(["u1", "u2", "u3"])) == ["u1", "u2"]
