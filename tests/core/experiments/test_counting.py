import json
import random
import time
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import asdict, replace

import pytest
import sqlalchemy as sa

from nearkin.data.effects import Effect
from nearkin.data.updates import Event
from nearkin.events import tables
from nearkin.events.database import Database
from nearkin.events.impressions import Impression, ImpressionLog, request_id
from nearkin.events.log import EventLog
from nearkin.experiments.counting import Counts, count
from nearkin.experiments.report import report
from nearkin.experiments.statistics import CappedSums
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
    return Impression(request_id(when), experiment, arm, user, when, 2, items, entry)


def users_of(log):
    with log.database.transaction() as connection:
        return sorted(connection.scalars(sa.select(tables.shown.c.user_id)))


def earned(event):
    value = event.value or 0
    return {Effect.UNDO: -abs(value), Effect.DISLIKE: min(value, 0)}.get(event.effect, value)


def plainly_counted(lists, events):
    lists = [one for one in lists if one.experiment == "e1" and one.time <= 900]
    named = {one.request_id: one for one in lists}
    counts = defaultdict(lambda: Counts(versions=[2], users_by_type=Counter()))
    amounts = {"events on shown items": {}, "value": {}}
    for user in {one.user for one in lists}:
        own = [one for one in lists if one.user == user]
        theirs = []
        for event in events:
            source = named.get(event.request_id)
            if source:
                event = replace(event, user=source.user, time=max(event.time, source.time))
            if event.user == user and min(one.time for one in own) <= event.time <= 900:
                theirs.append(event)
        likes = [event for event in theirs if event.effect == Effect.LIKE]
        hits = sum(any(o.time <= e.time and e.item in o.items for o in own) for e in likes)
        amounts["events on shown items"][user] = hits
        amounts["value"][user] = sum(map(earned, theirs))
        arm = counts[own[0].arm]
        arm.users += 1
        arm.lists += len(own)
        arm.users_by_type.update({event.type or "" for event in likes})
    for field, by_user in zip(["on_shown", "value"], amounts.values(), strict=True):
        cap = sorted(map(abs, by_user.values()))[-4]
        for name, arm in counts.items():
            whole = [n for user, n in by_user.items() if EXPERIMENT.arm_of(user).name == name]
            capped = [max(-cap, min(amount, cap)) for amount in whole]
            squares = sum(amount**2 for amount in capped)
            setattr(arm, field, CappedSums(sum(capped), squares, sum(whole) - sum(capped)))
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
        ImpressionLog(one).add(lists, {})
        one.record(events)
    assert count(log, EXPERIMENT) == plainly_counted(lists, events)


def shop(log, buyers_and_prices, users=2000):
    """Show a list to so many users of each arm, of whom the first few buy. Gives the users."""
    by_arm = defaultdict(list)
    for number in range(3 * users):
        by_arm[EXPERIMENT.arm_of(f"u{number}").name].append(f"u{number}")
    for arm, (buyers, price) in buyers_and_prices.items():
        ImpressionLog(log).add([shown(user) for user in by_arm[arm][:users]], {})
        log.record([bought(user, price) for user in by_arm[arm][:buyers]])
    return by_arm


def bought(user, value, type="buy", **fields):
    return Event(user, "a", type=type, time=300, value=value, **fields)


def verdicts(log):
    found = report(EXPERIMENT, count(log, EXPERIMENT))
    json.dumps(asdict(found), allow_nan=False)
    return found.winner, {figure.measure: figure.verdict for figure in found.arms[1].figures}


@pytest.mark.parametrize("value", [1e5, 1e12, -1e12, 1e-200])
def test_one_order_changes_no_verdict(log, value):
    users = shop(log, {"live": (800, 50), "2": (1000, 25)})
    winner, by_measure = verdicts(log)
    assert (winner, by_measure["users with buy"], by_measure["value"]) == (None, "better", "worse")
    log.record([bought(users["live"][1500], value)] * 2)
    assert verdicts(log) == (winner, by_measure)


def test_the_total_holds_what_the_cap_cuts_off_and_a_warning_names_it(log):
    users = shop(log, {"live": (20, 5), "2": (20, 5)}, users=100)
    log.record([bought(users["live"][0], 1000)])
    found = report(EXPERIMENT, count(log, EXPERIMENT))
    assert (found.arms[0].figures[-1].total, found.arms[0].figures[-1].per_user) == (1100, 1)
    assert "1,000.00 of it is in the total" in found.warnings[-1]


@pytest.mark.parametrize(("base", "other"), [(1e-200, 1e12), (1e-320, 1)])
def test_no_value_fails_the_report(log, base, other):
    shop(log, {"live": (2, base), "2": (2, other)}, users=100)
    assert verdicts(log)[0] is None


def test_a_refund_lowers_the_value_whatever_its_sign(log):
    [user, *_] = shop(log, {"live": (1, 50)}, users=1)["live"]
    log.record([bought(user, value, effect=Effect.UNDO) for value in (10, -5)])
    assert count(log, EXPERIMENT)["live"].value[0] == 35


def test_one_type_in_two_spellings_is_one_measure(log):
    users = shop(log, {"live": (1, 1)}, users=2)["live"]
    log.record([bought(users[0], 1, "BUY"), bought(users[1], 1, "Buy")])
    assert list(count(log, EXPERIMENT)["live"].users_by_type.values()) == [2]


def steps_of_a_report(folder, lists, events):
    """Of SQLite's virtual machine, in hundreds."""
    taken = []

    def watch(connection):
        sqlite = connection.connection.driver_connection
        sqlite.set_progress_handler(lambda: taken.append(1), 100)

    folder.mkdir()
    with closing(Database(folder)) as database:
        log = EventLog(database, "default")
        ImpressionLog(log).add(lists, {})
        log.record(events)
        sa.event.listen(sa.Engine, "begin", watch)
        try:
            count(log, EXPERIMENT)
        finally:
            sa.event.remove(sa.Engine, "begin", watch)
    return len(taken)


def test_a_users_many_lists_make_none_of_their_events_dearer(tmp_path):
    def steps(lists):
        shown_lists = [shown("ann", items=["x"]) for _ in range(lists)]
        return steps_of_a_report(tmp_path / str(lists), shown_lists, [bought("ann", 1)] * 2000)

    assert 0 < steps(200) < 2 * steps(1)


def test_the_databases_work_grows_in_step_with_the_users(tmp_path):
    def steps(users):
        lists = [visit(f"v{n}", user) for n in range(users) for user in (None, f"u{n}")]
        events = [bought(f"u{n}", 1) for n in range(users)]
        return steps_of_a_report(tmp_path / str(users), lists, events)

    assert 0 < steps(1000) < 12 * steps(100)


def visit(visitor, user=None, when=200):
    arm = EXPERIMENT.arm_of(visitor).name
    return shown(user or visitor, when)._replace(arm=arm, visitor=visitor)


def test_a_user_with_two_devices_counts_once_in_the_arm_of_their_first_list(log):
    visitor_in = {EXPERIMENT.arm_of(f"v{n}").name: f"v{n}" for n in range(20)}
    phone = visitor_in["live"]
    laptop = visitor_in["2"]
    lists = [visit(phone), visit(laptop, when=210), visit(laptop, "ann", 400)]
    ImpressionLog(log).add([*lists, visit(phone, "ann", 500)], {})
    log.record([bought("ann", 5), bought(laptop, 2)])
    counts = count(log, EXPERIMENT)
    assert {arm: (one.users, one.lists, one.value[0]) for arm, one in counts.items()} == {
        "live": (1, 2, 7),
        "2": (0, 2, 0),
    }


def test_one_user_takes_over_no_other_user_and_only_a_few_visitors(log):
    others = [shown(f"u{n}") for n in range(30)] + [visit(f"v{n}") for n in range(30)]
    claims = [visit(one.user, "mallory", 300 + place) for place, one in enumerate(others[::-1])]
    ImpressionLog(log).add(others + claims, {})
    assert sum(one.users for one in count(log, EXPERIMENT).values()) == 60 + 1 - 10


def test_a_deletion_of_a_visitor_erases_their_lists_after_the_login_too(log):
    ImpressionLog(log).add([visit("cookie", "ann"), shown("bo")], {})
    log.delete_user("cookie")
    ImpressionLog(log).add([visit("cookie", "ann")], {})
    assert users_of(log) == ["bo"]


def test_a_second_try_stores_no_list_twice_and_dropped_ones_add_up(log):
    lists = [shown("ann")]
    for dropped in 3, 4:
        ImpressionLog(log).add(lists, {lists[0].purpose: dropped, ("e2", "live", None): 1})
    assert [(one.lists, one.dropped) for one in count(log, EXPERIMENT).values()] == [(1, 7)]


def test_a_deletion_erases_a_users_lists_and_those_that_were_still_on_their_way(log):
    ImpressionLog(log).add([shown("ann"), shown("bo")], {})
    log.delete_user("ann")
    ImpressionLog(log).add([shown("ann"), shown("cy")], {})
    assert users_of(log) == ["bo", "cy"]
    ImpressionLog(log).add([shown("ann", entry=log.since().until.entry), shown("ann")], {})
    assert users_of(log) == ["ann", "bo", "cy"]


def test_lists_are_pruned_by_age(log):
    now = time.time()
    ImpressionLog(log).add([shown("old", now - 100), shown("older", 5), shown("new", now)], {})
    assert [ImpressionLog(log).prune(now - 50) for _ in range(2)] == [2, 0]
    assert users_of(log) == ["new"]
