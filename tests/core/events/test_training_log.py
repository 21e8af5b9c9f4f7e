from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pytest

from logs import log_of, rows_of
from nearkin import Catalog, InputError, Vocabulary, Weighting
from nearkin.data.sharding import shard_by_user
from nearkin.data.updates import NOTHING, Event, ItemChange
from nearkin.events.database import Database
from nearkin.events.log import EventLog
from nearkin.events.training_log import merged
from ranks import on_ranks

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


def test_an_id_in_the_export_stands_only_for_its_own_line():
    data = replace(DATA, id=pa.array(["order-1", None]))
    lines = [Event("a", item, time=9999, id="order-1") for item in "xy"]
    assert added(data, *lines) == [("a", "y", 1, 9999)]


def test_a_row_that_has_its_twin_by_id_has_no_other():
    data = replace(DATA, id=pa.array(["e1", None]))
    events = Event("a", "x", time=100, id="e1"), Event("a", "x", time=102)
    assert added(data, *events) == [("a", "x", 1, 102)]


def purchases():
    """Some users buy an item twice in a day, and again on the next."""
    times = 1.7e9 + np.random.default_rng(0).uniform(0, 3 * 86_400, 297)
    return [Event(f"u{n % 40}", f"i{n % 3}", time=when) for n, when in enumerate(times)]


def exported(events, dated):
    return log_of(*((event.user, event.item, 1, dated(event.time)) for event in events))


@pytest.mark.parametrize(
    "dated",
    [
        lambda when: when // 1 + 1,
        lambda when: when - 100,
        lambda when: when // 60 * 60,
        lambda when: when // 3600 * 3600,
        lambda when: when // 86_400 * 86_400,
        lambda when: (when + 7200) // 86_400 * 86_400 - 7200,
    ],
    ids=["a second later", "earlier", "minutes", "hours", "dates", "dates in their zone"],
)
def test_events_are_paired_within_the_precision_of_the_export(dated):
    events, warnings = purchases(), []
    later = Event("u0", "i0", time=1.7e9 + 5 * 86_400)
    result = merged(exported(events, dated), logged(*events, later), warn=warnings.append)
    assert (len(result), warnings) == (298, [])


@pytest.mark.parametrize(("hours", "words"), [(2, "2 hours later"), (-5.5, "5.5 hours earlier")])
def test_a_steady_offset_is_named_and_doubles_nothing(hours, words):
    events, warnings = purchases(), []
    data = exported(events, lambda when: when // 1 + 3600 * hours)
    assert len(merged(data, logged(*events), warn=warnings.append)) == pytest.approx(297, abs=6)
    [warning] = warnings
    assert words in warning
    assert "--timezone" in warning


@pytest.mark.parametrize("precision", [1, 86_400])
def test_several_ranks_pair_as_one_does(precision):
    events = purchases()
    data = exported(events, lambda when: (when + 7200) // precision * precision)
    updates = logged(*events)

    def own_events(ranks):
        share = shard_by_user(None if ranks.rank else data, ranks)
        return len(merged(share, NOTHING if ranks.rank else updates))

    assert sum(on_ranks(3, own_events)) == len(merged(data, updates))


def test_dates_of_an_unnamed_zone_are_named_too():
    events, warnings = purchases(), []
    data = exported(events, lambda when: (when + 9 * 3600) // 86_400 * 86_400)
    assert len(merged(data, logged(*events), warn=warnings.append)) == pytest.approx(297, abs=6)
    assert "--timezone" in warnings[0]


def test_users_who_come_back_to_an_item_hours_later_make_new_events():
    events, warnings = purchases()[:120], []
    waits = np.random.default_rng(1).uniform(600, 40_000, len(events))
    again = [replace(e, time=e.time + wait) for e, wait in zip(events, waits, strict=True)]
    result = merged(exported(events, int), logged(*again), warn=warnings.append)
    assert (len(result), warnings) == (240, [])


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
