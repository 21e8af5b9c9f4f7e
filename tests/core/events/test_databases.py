"""The log where its database is replaced, locked, unwritable or set up unusually."""

import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import psycopg
import pytest
import sqlalchemy as sa

from mishaps import no_room
from nearkin.data.updates import Event, ItemChange
from nearkin.errors import StoreError, UnavailableError
from nearkin.events.database import Database
from nearkin.events.log import EventLog
from servers import eventually
from updates import contents, to_old_format


@pytest.fixture
def store(tmp_path):
    (tmp_path / "store").mkdir()
    return tmp_path / "store"


@pytest.fixture
def open_log(store):
    with ExitStack() as stack:
        yield lambda url=None: EventLog(stack.enter_context(closing(Database(store, url))), "shop")


def items_in(log):
    return [event.item for event in contents(log).events]


def session(url):
    return psycopg.connect(url.replace("+psycopg", ""), autocommit=True)


def test_a_log_of_the_first_format_is_read_where_it_cannot_be_brought_up_to_date(open_log):
    (log := open_log()).record([Event("a", "x")])
    to_old_format(log, 1)
    with no_room():
        assert items_in(open_log()) == ["x"]


def test_writes_go_to_the_copy_that_has_replaced_the_store(open_log, store, tmp_path):
    (log := open_log()).record([Event("a", "x")])
    shutil.copytree(store, tmp_path / "copy")
    shutil.rmtree(store)
    (tmp_path / "copy").rename(store)
    log.record([Event("a", "y")])
    log.database.close()
    assert items_in(open_log()) == ["x", "y"]


def test_a_write_is_refused_if_the_store_is_replaced_meanwhile(open_log, store, tmp_path):
    (log := open_log()).record([Event("a", "x")])
    with pytest.raises(UnavailableError, match="replaced"), log.database.transaction():
        shutil.copytree(store.rename(tmp_path / "old"), store)


def test_a_file_is_not_mixed_with_the_write_ahead_log_of_another(open_log, store, tmp_path):
    (log := open_log()).record([Event("a", "x")])
    shutil.copy(store / "events.sqlite", tmp_path / "copy").replace(store / "events.sqlite")
    with pytest.raises(StoreError, match="Stop the servers"):
        log.record([Event("a", "y")])


@pytest.mark.parametrize("was_killed", [False, True])
def test_a_log_on_a_full_disk_is_read_and_takes_writes_once_there_is_room(
    open_log, store, tmp_path, was_killed
):
    (first := open_log()).record([Event("a", "x")])
    if was_killed:  # which leaves the event in the write-ahead log
        shutil.copytree(store.rename(tmp_path / "old"), store)
    first.database.close()
    log = open_log()
    with no_room():
        assert items_in(log) == ["x"]
        with pytest.raises(UnavailableError, match="File too large"):
            log.record([Event("a", "y")])
    log.record([Event("a", "z")])
    assert items_in(log) == ["x", "z"]


def test_a_first_write_that_finds_no_room_does_not_stop_the_readers(open_log):
    with no_room():
        with pytest.raises(UnavailableError, match="File too large"):
            open_log().record([Event("a", "x")])
        assert items_in(open_log()) == []


def test_a_damaged_file_is_named(open_log, store):
    (store / "events.sqlite").write_bytes(b"something else" * 100)
    with pytest.raises(StoreError, match=r"events\.sqlite is damaged"):
        open_log().since()


def test_a_deletion_is_erased_once_a_reader_lets_go(open_log, store):
    def is_on_disk():
        return any(b"a secret" in file.read_bytes() for file in store.iterdir())

    (log := open_log()).record([Event("a", "a secret")])
    with closing(sqlite3.connect(store / "events.sqlite")) as reader:
        reader.executescript("BEGIN; SELECT count(*) FROM nearkin_events")
        assert log.delete_user("a") == 1
        log.since()
        assert is_on_disk()
        reader.rollback()
        open_log().since()  # as a server would, after a command that has ended
        assert not is_on_disk()


def test_a_write_gives_up_on_a_lock_that_another_session_holds(open_log, postgres_url):
    (log := open_log(postgres_url)).record([Event("a", "x")])
    with session(postgres_url) as other, other.transaction():
        other.execute("SELECT * FROM nearkin_heads FOR UPDATE")
        with pytest.raises(UnavailableError, match="lock timeout"):
            log.record([Event("a", "y")])
    assert items_in(log) == ["x"]


def test_writers_queue_whatever_isolation_the_database_prefers(open_log, postgres_url):
    with session(postgres_url) as admin:
        setting = "default_transaction_isolation = 'serializable'"
        admin.execute(f"ALTER DATABASE {admin.info.dbname} SET {setting}")
    log = open_log(postgres_url)
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(lambda n: log.record([Event("a", str(n))]), range(60))) == 60


def test_nothing_is_left_in_a_session_that_a_pooler_would_hand_to_another(open_log, postgres_url):
    log = open_log(postgres_url)
    for _ in range(10):
        log.record([Event("a", "x")])
    with log.database.transaction() as connection:
        assert connection.scalar(sa.text("SELECT count(*) FROM pg_prepared_statements")) == 0


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_another_encoding_stores_what_it_can_and_is_named_otherwise(
    open_log, postgres_url, encoding
):
    with session(postgres_url) as admin:
        admin.execute(
            f"CREATE DATABASE {admin.info.dbname}_2 ENCODING '{encoding}' TEMPLATE template0"
        )
    log, change = open_log(f"{postgres_url}_2"), ItemChange("é", {"title": "茶"}, hidden=False)
    log.record([Event("a", "é")])
    log.upsert([change])
    assert (items_in(log), contents(log).items) == (["é"], [change])
    if encoding == "LATIN1":
        with pytest.raises(StoreError, match="ENCODING 'UTF8'"):
            log.record([Event("a", "茶")])
    else:
        assert log.record([Event("a", "茶")]) == 1


def test_writes_do_without_what_sqlite_gained_after_3_34(open_log):
    log, statements = open_log(), []
    with log.database.transaction() as connection:
        connection.connection.set_trace_callback(statements.append)
    log.record([Event("a", "x")])
    log.upsert([ItemChange("x", hidden=True)])
    log.delete_user("a")
    assert any("nearkin_heads" in statement for statement in statements)
    assert not any("RETURNING" in statement for statement in statements)


def test_a_writer_that_freezes_does_not_block_the_others_for_good(open_log, postgres_url):
    frozen, other = open_log(postgres_url), open_log(postgres_url)
    frozen.record([Event("a", "x")])

    def is_written():
        with suppress(UnavailableError):
            return other.record([Event("a", "y")])

    with pytest.raises(UnavailableError), frozen.holding_deletions(0):
        eventually(is_written, patience=30)
    assert items_in(other) == ["x", "y"]


def test_no_checkpoint_is_made_while_another_connection_writes(open_log, monkeypatch):
    monkeypatch.setattr("nearkin.events.sqlite._SECONDS_FOR_A_LOCK", 0.05)
    statements, connect = [], sqlite3.connect

    def traced(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(statements.append)
        return connection

    def checkpoints():
        return sum("wal_checkpoint" in statement for statement in statements)

    (writer := open_log()).record([Event("a", "x")])
    monkeypatch.setattr(sqlite3, "connect", traced)
    with writer.holding_deletions(0):
        open_log().database.scrub()
        assert checkpoints() == 0
    assert checkpoints() == 1


def test_deleted_users_stay_deleted_in_an_old_log_that_cannot_be_written(open_log):
    (log := open_log()).delete_user("a")
    to_old_format(log, 2, deleted=["a"])
    with no_room():
        assert list(open_log().deleted_among("ab")) == ["a"]
