import json
import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sa

from nearkin.data.effects import Effect
from nearkin.data.updates import START, Event, ItemChange, UserChange, Watermark
from nearkin.errors import InputError, StoreError, UnavailableError
from nearkin.events import tables
from nearkin.events.database import Database
from nearkin.events.log import EventLog
from updates import contents, to_old_format


@pytest.fixture(params=["sqlite", "postgres"])
def url(request):
    return request.getfixturevalue("postgres_url") if request.param == "postgres" else None


@pytest.fixture
def log(url, tmp_path):
    with closing(Database(tmp_path, url)) as database:
        yield EventLog(database, "default")


def items_of(changes):
    return [event.item for event in changes.events]


def test_events_come_back_as_they_went_in_and_only_to_their_model(log):
    events = [Event("zoë", "x'); --", 2.5, "buy", 1.7e9 + 0.25, "e1"), Event("b", "y", time=5.0)]
    assert log.record(events) == 2
    assert contents(log).events == events
    assert not contents(EventLog(log.database, "other"))


def test_events_of_the_future_get_their_arrival_time_and_keep_their_steps(log):
    start = time.time()
    log.record([Event("a", "x", time=when) for when in (start + 9e7, 4e9, 5.0, start + 9e7)])
    first, later, past, same = (event.time for event in contents(log).events)
    assert start <= first == same < later <= time.time()
    assert past == 5.0


def test_an_id_is_stored_once_but_events_without_one_all_count(log):
    assert log.record([Event("a", "x", id="1"), Event("a", "x", id="1"), Event("a", "z")]) == 2
    assert log.record([Event("a", "x", id="1"), Event("a", "z")]) == 1
    assert items_of(contents(log)) == ["x", "z", "z"]


def test_events_that_share_an_id_but_not_the_user_item_or_type_all_count(log):
    lines = [Event("a", item, type="buy", id="order-1017") for item in "xyz"]
    others = [Event("b", "x", type="buy", id="order-1017"), Event("a", "x", id="order-1017")]
    assert [log.record(batch) for batch in (lines, others, lines + others)] == [3, 2, 0]
    assert log.record([Event("a", "x", type="Buy", id="order-1017")]) == 0


def test_an_event_keeps_its_context(log):
    events = [Event("a", "x", time=1, context={"device": "phone", "city": "Łódź"})]
    events.append(Event("a", "y", time=2, by_token=True))
    log.record(events)
    assert contents(log).events == events


def test_only_what_came_after_a_watermark_is_read(log):
    log.record([Event("a", "x")])
    log.upsert([ItemChange("x", hidden=True)])
    mark = contents(log).until
    assert not contents(log, mark)
    log.record([Event("a", "y")])
    assert (items_of(contents(log, mark)), contents(log, mark).items) == (["y"], [])
    assert contents(log, mark, every_item=True).items == [ItemChange("x", hidden=True)]
    assert log.count_since(mark)[0] == 1
    assert items_of(contents(log, Watermark("another log", 2))) == ["x", "y"]


def test_changes_to_an_item_add_up(log):
    log.upsert([ItemChange("x", {"price": 3.0, "tags": ("a", "b")}, hidden=True)])
    log.upsert([ItemChange("x", {"price": None}), ItemChange("x", {"brand": "Acme"})])
    attributes = {"price": None, "tags": ("a", "b"), "brand": "Acme"}
    assert contents(log).items == [ItemChange("x", attributes, hidden=True)]


def test_a_deletion_erases_earlier_events_and_spares_later_ones(log, tmp_path):
    log.record([Event("a", "a secret"), Event("b", "y")])
    assert log.delete_user("a") == 1
    assert not any(b"a secret" in file.read_bytes() for file in tmp_path.iterdir())
    log.record([Event("a", "z")])
    assert list(log.deleted_among(["a", "b"])) == ["a"]
    assert items_of(contents(log)) == ["y", "z"]


def test_a_reader_misses_nothing_while_replicas_write_at_once(log, url, tmp_path):
    together = threading.Barrier(4)

    def write(writer):
        with closing(Database(tmp_path, url)) as database:
            together.wait()  # so that they also race to create the tables
            for n in range(15):
                batch = [Event("a", f"{writer}.{n}"), Event("a", f"shared {n}", id=str(n))]
                EventLog(database, "default").record(batch)

    read, mark = [], START
    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(write, writer) for writer in range(4)]
        while not all(writer.done() for writer in writers):
            changes = contents(log, mark)
            read, mark = read + items_of(changes), changes.until
    assert not [writer.exception() for writer in writers if writer.exception()]
    read += items_of(contents(log, mark))
    assert len(read) == len(set(read)) == 4 * 15 + 15


@pytest.mark.parametrize(
    ("bad", "field"),
    [
        (Event("", "x"), "user"),
        (Event("a", "x" * 1025), "item"),
        (Event("a\0", "x"), "user"),
        (Event("a", "caf\udce9"), "item"),
        (Event("a", "x", math.nan), "weight"),
        (Event("a", "x", 0), "weight"),
        (Event("a", "x", 1e39), "weight"),
        (Event("a", "x", id="i" * 257), "id"),
        (Event("a", "x", context={"device": "d" * 257}), "context.device"),
        (Event("a", "x", context={str(n): "" for n in range(17)}), "context"),
    ],
)
def test_one_bad_event_refuses_its_whole_batch(tmp_path, bad, field):
    log = EventLog(Database(tmp_path), "default")
    with pytest.raises(InputError, match=rf"events\[1\]\.{field}"):
        log.record([Event("a", "x"), bad])
    assert not contents(log)


def test_reading_creates_no_file(tmp_path):
    assert not contents(EventLog(Database(tmp_path), "default"))
    assert not list(tmp_path.iterdir())


def test_a_log_of_the_first_format_is_brought_up_to_date(log, url, tmp_path):
    log.record([old := Event("a", "x", time=1)])
    to_old_format(log, 1)
    with closing(Database(tmp_path, url)) as database:
        (later := EventLog(database, "default")).record(
            [new := Event("a", "y", time=2, effect=Effect.DISLIKE)]
        )
        assert contents(later).events == [old, new]


def test_a_newer_format_is_refused(log, url, tmp_path):
    with log.database.transaction() as connection:
        connection.execute(tables.formats.insert().values(format=tables.FORMAT + 1))
    with closing(Database(tmp_path, url)) as later, pytest.raises(StoreError, match="Upgrade"):
        EventLog(later, "default").since()


def test_a_database_that_refuses_is_named_without_its_password(postgres_url, tmp_path):
    url = sa.make_url(postgres_url).set(password="hunter2").render_as_string(hide_password=False)
    with pytest.raises(UnavailableError, match="cannot be used") as caught:
        EventLog(Database(tmp_path, url), "default").record([Event("a", "x")])
    assert "hunter2" not in str(caught.value)


def test_a_users_upserts_merge_into_one_row_which_a_deletion_erases(log):
    log.upsert_users([UserChange("ann", {"age": 30.0, "tags": ("a",)}), UserChange("bob")])
    log.upsert_users([UserChange("ann", {"age": None})])
    log.delete_user("bob")
    [row] = log.since().users.to_pylist()
    assert row["item"] == "ann"
    assert json.loads(row["attributes"]) == {"age": None, "tags": ["a"]}
