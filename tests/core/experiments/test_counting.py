import random
import time
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import replace

import pytest
import sqlalchemy as sa

from nearkin.data.effects import Effect
from nearkin.data.updates import Event
from nearkin.events import tables
from nearkin.events.database import Database
from nearkin.events.log import EventLog
from nearkin.events.shown import Shown, ShownLog, request_id
from nearkin.experiments.counting import Counts, count
from nearkin.store.experiment import Arm, Experiment

EXPERIMENT = Experiment("e", (Arm("live", 50), Arm("2", 50)), "e1", started=100, stopped=900)
ITEMS = ["a", "A", "_", "%", "a\nb", "b", "a%0Ab", "'; --", "zoë", "?", "%s"]


@pytest.fixture(params=["sqlite", "postgres"])
def log(request, tmp_path):
    url = request.getfixturevalue("postgres_url") if request.param == "postgres" else None
    with closing(Database(tmp_path, url)) as database:
        yield EventLog(database, "default")


def shown(user, when=200, items=("a",), experiment="e1", entry=0):
    arm = EXPERIMENT.arm_of(user).name
    return Shown(request_id(when), experiment, arm, user, when, 2, items, entry)


def users_of(log):
    with log.database.transaction() as connection:
        return sorted(connection.scalars(sa.select(tables.shown.c.user_id)))


def plainly_counted(lists, events):
    lists = [one for one in lists if one.experiment == "e1" and one.time <= 900]
    named, counts = {one.request_id: one for one in lists}, defaultdict(Counts)
    for user in {one.user for one in lists}:
        own = [one for one in lists if one.user == user]
        theirs = [
            replace(event, time=max(event.time, source.time)) if source else event
            for event in events
            if (source.user if (source := named.get(event.request_id)) else event.user) == user
        ]
        theirs = [event for event in theirs if min(one.time for one in own) <= event.time <= 900]
        likes = [event for event in theirs if event.effect == Effect.LIKE]
        hits = sum(any(o.time <= e.time and e.item in o.items for o in own) for e in likes)
        value = sum(event.value or 0 for event in theirs)
        old = counts[own[0].arm]
        counts[own[0].arm] = Counts(
            old.users + 1,
            old.lists + len(own),
            versions=[2],
            users_by_type=Counter(old.users_by_type) + Counter({e.type or "" for e in likes}),
            on_shown=(old.on_shown[0] + hits, old.on_shown[1] + hits**2),
            value=(old.value[0] + value, old.value[1] + value**2),
        )
    return counts


def test_the_database_counts_what_a_plain_loop_counts(log):
    chance, users = random.Random(0), [f"u{number}" for number in range(60)]
    pick = chance.choice
    lists = [
        shown(
            pick(users[10:]),
            chance.uniform(100, 999),
            chance.sample(ITEMS, 2),
            pick(["e1", "e1", "e2"]),
        )
        for _ in range(200)
    ]
    events = [
        Event(
            *(pick(users), pick(ITEMS), 1, pick([None, "view", "buy"]), chance.uniform(0, 999)),
            effect=pick([Effect.LIKE] * 4 + [Effect.DISLIKE, Effect.UNDO]),
            value=pick([None, 2.5, 100, -8]),
            request_id=pick([None, None, "unknown", pick(lists).request_id]),
        )
        for _ in range(600)
    ]
    other = EventLog(log.database, "other")
    for one in log, other:
        ShownLog(one).add(lists, {})
        one.record(events)
    assert count(log, EXPERIMENT) == plainly_counted(lists, events)


def test_a_second_try_stores_no_list_twice_and_dropped_ones_add_up(log):
    lists = [shown("ann")]
    for dropped in 3, 4:
        ShownLog(log).add(lists, {("e1", lists[0].arm): dropped, ("e2", "live"): 1})
    assert [(one.lists, one.dropped) for one in count(log, EXPERIMENT).values()] == [(1, 7)]


def test_a_deletion_erases_a_users_lists_and_those_that_were_still_on_their_way(log):
    ShownLog(log).add([shown("ann"), shown("bo")], {})
    log.delete_user("ann")
    ShownLog(log).add([shown("ann"), shown("cy")], {})
    assert users_of(log) == ["bo", "cy"]
    ShownLog(log).add([shown("ann", entry=log.since().until.entry), shown("ann")], {})
    assert users_of(log) == ["ann", "bo", "cy"]


def test_lists_are_pruned_by_age(log):
    now = time.time()
    ShownLog(log).add([shown("old", now - 100), shown("older", 5), shown("new", now)], {})
    assert [ShownLog(log).prune(now - 50) for _ in range(2)] == [2, 0]
    assert users_of(log) == ["new"]
