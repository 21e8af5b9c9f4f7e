"""One log holds the lists of experiments, of placements and of callers."""

import time
from contextlib import closing
from dataclasses import asdict

import numpy as np
import pytest
import sqlalchemy as sa

from nearkin.data.candidate_list import CandidateList
from nearkin.data.reranking import Activity, Reranking, Touches
from nearkin.events import tables
from nearkin.events.copying import copying
from nearkin.events.database import Database
from nearkin.events.impressions import Impression, ImpressionLog, Purpose, items_of, request_id
from nearkin.events.log import EventLog
from updates import to_old_format

PRICES = CandidateList(["a", 'b\n"é', "c"], {"price": np.array([9.99, np.nan, 1e20])})
TOUCHES = Touches.of([[2], [1], [30.5], [12.0], [True], ["buy"]])
TASTE = np.float32([0.25, 0, -1.5])
RERANKING = Reranking(PRICES, TASTE, TOUCHES, Activity(3, 9.0, "view"), {"device": "phone"}, 1)


@pytest.fixture(params=["sqlite", "postgres"])
def log(request, tmp_path):
    url = request.getfixturevalue("postgres_url") if request.param == "postgres" else None
    with closing(Database(tmp_path, url)) as database:
        yield EventLog(database, "default")


def shown(user, when=200, **purposes):
    return Impression(request_id(when), "", "", user, when, 1, ["c", "a"], 0, **purposes)


def rows_of(database, table=tables.shown):
    with database.reading() as connection:
        return connection.execute(sa.select(table).order_by(table.c.request_id)).all()


def test_a_list_keeps_its_placement_its_candidates_and_the_returned_order(log):
    ImpressionLog(log).add([shown("ann", placement="search", reranking=RERANKING)], {})
    [row] = rows_of(log.database)
    assert (row.placement, items_of(row.item_ids)) == ("search", ["c", "a"])
    found = Reranking.from_json(row.reranking)
    np.testing.assert_equal(asdict(found), asdict(RERANKING))


def test_dropped_lists_are_counted_by_placement(log):
    ImpressionLog(log).add([], {Purpose("", "", "home"): 3})
    [row] = rows_of(log.database, tables.dropped)
    assert (row.placement, row.lists) == ("home", 3)


def test_a_deletion_erases_lists_of_every_purpose_and_keeps_waiting_ones_out(log):
    lists = [shown("ann", placement="home"), shown("ann", reranking=RERANKING)]
    ImpressionLog(log).add([*lists, shown("", placement="home")], {})
    log.delete_user("ann")
    ImpressionLog(log).add([shown("ann", reranking=RERANKING)], {})
    assert [row.user_id for row in rows_of(log.database)] == [""]


def test_pruning_erases_only_the_old_lists(log, monkeypatch):
    monkeypatch.setattr("nearkin.events.impressions._PRUNED_AT_ONCE", 2)
    now = time.time()
    ImpressionLog(log).add([shown("old", now - age) for age in (7, 8, 9)] + [shown("new", now)], {})
    assert ImpressionLog(log).prune_all(now - 5) == 3
    assert [row.user_id for row in rows_of(log.database)] == ["new"]


def test_a_backup_has_the_lists(log, tmp_path):
    ImpressionLog(log).add([shown("ann", placement="search", reranking=RERANKING)], {})
    (tmp_path / "copy").mkdir()
    with closing(Database(tmp_path / "copy")) as copy:
        with copying(log.database, copy, ["default"]):
            pass
        assert rows_of(copy) == rows_of(log.database) != []


def test_a_log_of_format_2_keeps_its_lists_and_takes_the_new_kinds(tmp_path):
    log = EventLog(Database(tmp_path), "default")
    ImpressionLog(log).add([shown("ann", 100)], {})
    to_old_format(log, 2)
    with closing(Database(tmp_path)) as database:
        later = shown("bob", visitor="cookie", placement="home", reranking=RERANKING)
        ImpressionLog(EventLog(database, "default")).add([later], {Purpose("", "", "home"): 1})
        found = [(row.user_id, row.visitor_id, row.placement) for row in rows_of(database)]
    assert found == [("ann", None, None), ("bob", "cookie", "home")]
