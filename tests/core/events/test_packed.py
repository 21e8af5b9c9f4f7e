"""Events come back from either database exactly as they were recorded."""

from contextlib import closing

import numpy as np
import pytest

from nearkin import Effect
from nearkin.data.updates import Event, ItemChange
from nearkin.events import packed
from nearkin.events.database import Database
from nearkin.events.log import EventLog
from updates import contents

ODD = [
    Event("a,b", "ÿ 1,5", 0.1, "café,x", 1_700_000_000.123456, "id,1", context={"a": "1", "b": ""}),
    Event("007", "1e3", 1e12, time=0.1, effect=Effect.DISLIKE),
    Event(" ", "😀", 1 / 3, time=-86_400.5, by_token=True),
    Event("'", '"', 2.0, "view", 1_000_000_000.0),
    Event("plain", "item", time=1_700_000_001.0),
]


@pytest.fixture(params=["sqlite", "postgres"])
def log(request, tmp_path):
    url = request.getfixturevalue("postgres_url") if request.param == "postgres" else None
    with closing(Database(tmp_path, url)) as database:
        yield EventLog(database, "shop")


def test_odd_values_are_read_together_and_one_by_one(log):
    for event in ODD:
        mark = log.head().mark
        log.record([event])
        assert contents(log, mark).events == [event]
    assert contents(log).events == ODD


def test_times_keep_every_digit(log):
    times = np.random.default_rng(0).uniform(1.1e9, 1.7e9, 500).tolist()
    log.record([Event("a", "x", time=time) for time in times])
    assert [event.time for event in contents(log).events] == times


def test_a_long_log_with_gaps_is_read_whole_and_no_other_models(log, monkeypatch):
    monkeypatch.setattr(packed, "_ROWS_AT_ONCE", 4)
    monkeypatch.setattr(packed, "BLOCK", 8)
    monkeypatch.setattr(packed, "_statement", packed._statement.__wrapped__)
    monkeypatch.setattr(packed, "_defaults", packed._defaults.__wrapped__)
    recorded = []
    for number in range(24):
        event = ODD[number % 5] if number in range(6, 10) else Event(f"u{number}", "x", time=1.0)
        recorded.append(event)
        log.record([event])
        log.upsert([ItemChange("x")])
        EventLog(log.database, "other").record([Event("stranger", "y")])
    assert contents(log).events == recorded
    assert len(log.since().events) == 3
