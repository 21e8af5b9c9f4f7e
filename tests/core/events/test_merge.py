from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pytest

from logs import log_of, rows_of
from nearkin import Catalog, InputError, Vocabulary, Weighting
from nearkin.data.updates import Event, ItemChange
from nearkin.events.database import Database
from nearkin.events.log import EventLog
from nearkin.events.merge import merged

DATA = log_of(("a", "x", 1, 100), ("b", "y", 1, 200))


def logged(*events, deleted=(), upserted=()):
    with TemporaryDirectory() as folder, closing(Database(Path(folder))) as database:
        log = EventLog(database, "default")
        for user in deleted:
            log.delete_user(user)
        log.record(events)
        log.upsert([ItemChange(item) for item in upserted])
        return log.since(ids=True)


def added(data, *events):
    return sorted(rows_of(merged(data, logged(*events)))[len(data) :])


def test_logged_events_bring_new_users_and_items():
    result = merged(DATA, logged(Event("A", "w", 2, time=300)))
    assert rows_of(result) == [*rows_of(DATA), ("A", "w", 2, 300)]
    assert list(result.items) == ["w", "x", "y"]


def test_an_event_that_the_export_has_by_id_counts_once():
    data = replace(DATA, id=pa.array(["e1", None]))
    events = Event("a", "x", time=999, id="e1"), Event("b", "y", time=999)
    assert added(data, *events) == [("b", "y", 1, 999)]


def test_an_event_that_the_export_has_in_the_same_second_counts_once():
    events = Event("a", "x", time=100.4), Event("a", "x", time=101), Event("a", "y", time=100)
    assert added(DATA, *events) == [("a", "x", 1, 101), ("a", "y", 1, 100)]


def test_one_row_of_the_export_stands_for_one_logged_event():
    assert added(DATA, *[Event("a", "x", time=100)] * 3) == [("a", "x", 1, 100)] * 2


def test_another_type_makes_another_event():
    data = replace(DATA, type=pa.array(["view", "buy"]).dictionary_encode())
    events = Event("a", "x", 3, "buy", 100), Event("b", "y", 1, "buy", 200)
    assert added(data, *events) == [("a", "x", 3, 100)]


def test_an_export_without_times_is_matched_by_pair_and_gains_none():
    events = Event("a", "x", time=5), Event("a", "y", time=5)
    assert added(log_of(("a", "x")), *events) == [("a", "y", 1)]


def test_logged_events_are_weighed_as_the_export_was():
    data = replace(DATA, weighting=Weighting(minimum=2, by_type={"buy": 5}))
    light, unwanted = Event("c", "x", 1, "buy", 1), Event("c", "x", 2, "view", 2)
    assert added(data, light, unwanted) == []
    merged(data, logged(light, unwanted), warn=(warnings := []).append)
    assert warnings[0].startswith("1 of the recorded events was left out")
    assert added(data, light, Event("c", "x", 2, "buy", 3)) == [("c", "x", 10, 3)]


def test_a_deleted_user_keeps_only_what_was_logged_afterwards():
    changes = logged(Event("a", "z"), deleted=["a", "nobody"])
    assert [row[:2] for row in rows_of(merged(DATA, changes))] == [("b", "y"), ("a", "z")]
    with pytest.raises(InputError, match="Every user"):
        merged(DATA, logged(deleted=["a", "b"]))


def test_beside_an_items_table_an_id_that_nothing_else_names_is_left_out():
    table = Catalog(Vocabulary.encode(["unsold"])[0], pa.table({"price": [1.0]}))
    events = [Event("c", item, time=300) for item in ("junk", "unsold", "upserted", "x")]
    warnings = []
    result = merged(DATA, logged(*events, upserted=["upserted"]), table, warnings.append)
    assert list(result.items) == ["unsold", "upserted", "x", "y"]
    [warning] = warnings
    assert warning.startswith("1 of the recorded events was left out")
    assert "'junk'" in warning
