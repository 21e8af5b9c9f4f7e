"""What the report counts for a placement, on SQLite and on PostgreSQL."""

import time
from contextlib import closing
from datetime import UTC, datetime

import pytest

from nearkin.data.effects import Effect
from nearkin.data.updates import Event
from nearkin.data.weighting import DAY, Weighting
from nearkin.errors import InputError
from nearkin.events.database import Database
from nearkin.events.impressions import Impression, ImpressionLog, Purpose, request_id
from nearkin.events.log import EventLog
from nearkin.placements.report import placement_report

WITH_GOAL = Weighting(types=("view", "Signup"), goal="Signup")


@pytest.fixture(params=["sqlite", "postgres"])
def log(request, tmp_path):
    url = request.getfixturevalue("postgres_url") if request.param == "postgres" else None
    with closing(Database(tmp_path, url)) as database:
        yield EventLog(database, "default")


def show(log, placement, user="ann", when=None):
    when = when or time.time()
    shown = Impression(request_id(when), "", "", user, when, 1, ["a", "b"], 0, placement=placement)
    ImpressionLog(log).add([shown], {})
    return shown.request_id


def totals(log, weighting=None, **options):
    report = placement_report(log, weighting or Weighting(), **options)
    return {one.name: (one.lists, one.clicks, one.goals, one.value) for one in report.placements}


def test_an_event_counts_for_the_placement_of_the_list_that_it_names(log):
    home = show(log, "home")
    cart = show(log, "cart")
    show(log, "cart")
    unplaced = show(log, None)
    other_model = EventLog(log.database, "other")
    elsewhere = show(other_model, "home")
    other_model.record([Event("ann", "a", request_id=home)])
    log.record(
        [
            Event("ann", "a", type="click", request_id=home),
            Event("ann", "a", type="add_to_cart", request_id=home),  # the same item again
            Event("ann", "b", request_id=home),
            Event("ann", "a", type="Purchase", value=0.1, request_id=cart),
            Event("ann", "b", type="purchase", value=0.2, request_id=cart),
            *(
                Event("ann", "a", type="purchase", value=99, request_id=named)
                for named in (None, "invented", unplaced, elsewhere)
            ),
        ]
    )
    expected = {"new": (0, 0, 0, 0), "home": (1, 2, 0, 0), "cart": (2, 0, 2, 0.3)}
    assert totals(log, names=["new", "home"]) == expected


def test_what_is_no_like_is_no_click_and_a_refund_is_taken_off(log):
    home = show(log, "home")
    log.record(
        [
            Event("ann", "a", type="impression", request_id=home),
            Event("ann", "b", effect=Effect.DISLIKE, value=7, request_id=home),
            Event("ann", "a", type="purchase", value=30, request_id=home),
            Event("ann", "a", type="refund", value=4, request_id=home),
            Event("ann", "a", type="purchase", effect=Effect.UNDO, value=-1, request_id=home),
        ]
    )
    assert totals(log) == {"home": (1, 0, 1, 25)}


def test_the_goal_is_the_models_unless_another_is_named(log):
    home = show(log, "home")
    types = {"a": "signup", "b": "purchase", "c": "purchase", "d": "view"}
    log.record([Event("ann", item, type=types[item], request_id=home) for item in types])
    assert totals(log, WITH_GOAL) == {"home": (1, 3, 1, 0)}
    assert totals(log, WITH_GOAL, goal="purchase") == {"home": (1, 2, 2, 0)}


def test_a_token_counts_only_for_its_own_list_and_reaches_only_the_models_goal(log):
    home = show(log, "home")
    sent = [("ann", "a", "view"), ("bob", "b", "view"), ("ann", "a", "purchase")]
    sent += [("ann", "a", "signup")]
    log.record([Event(u, i, type=type, request_id=home, by_token=True) for u, i, type in sent])
    assert totals(log) == {"home": (1, 1, 0, 0)}
    assert totals(log, WITH_GOAL) == {"home": (1, 1, 1, 0)}


def test_an_event_counts_for_the_day_of_its_list(log):
    midnight = time.time() // DAY * DAY - DAY
    late = show(log, "home", when=midnight - 0.001)
    show(log, "home", when=midnight)
    show(log, "home", when=midnight + 0.75 * DAY)
    log.record([Event("ann", "a", type="purchase", value=5, request_id=late)])
    [home] = placement_report(log, Weighting()).placements
    days = [datetime.fromtimestamp(midnight - ago, UTC).date().isoformat() for ago in (DAY, 0)]
    assert [(d.day, d.lists, d.value) for d in home.days] == [(days[0], 1, 5), (days[1], 2, 0)]
    assert totals(log, days=2) == {"home": (2, 0, 0, 0)}
    with pytest.raises(InputError, match="from 1 to 90"):
        totals(log, days=91)


def test_what_is_erased_or_pruned_leaves_the_report(log):
    for user, ago in ("ann", 0), ("bob", 0), ("cy", 10 * DAY):
        shown = show(log, "home", user, time.time() - ago)
        log.record([Event(user, "a", type="purchase", value=5, request_id=shown)])
    log.delete_user("ann")
    assert totals(log) == {"home": (2, 0, 2, 10)}
    ImpressionLog(log).prune_all(time.time() - DAY)
    assert totals(log) == {"home": (1, 0, 1, 5)}


def test_lists_that_could_not_be_logged_are_counted_apart(log):
    assert totals(log, names=["home"]) == {"home": (0, 0, 0, 0)}
    ImpressionLog(log).add([], {Purpose("", "", "home"): 3, Purpose("e", "live", None): 2})
    [home] = placement_report(log, Weighting()).placements
    assert (home.name, home.lists, home.dropped) == ("home", 0, 3)


def test_a_goal_that_no_event_has_is_named_with_the_types_that_there_are(log):
    def warnings(weighting, goal=""):
        return placement_report(log, weighting, goal=goal).warnings

    assert warnings(Weighting()) == []
    log.record([Event("ann", "a", type="booking", request_id=show(log, "home"))])
    [misspelt] = warnings(WITH_GOAL, "boking")
    assert "the goal 'boking' is none of the types" in misspelt
    assert "Did you mean booking? Choose from: Signup, booking, view." in misspelt
    [unnamed] = warnings(Weighting())
    assert "the goal 'purchase'" in unnamed
    assert warnings(WITH_GOAL, "Booking") == []
    assert warnings(WITH_GOAL) == []  # its 0 is true: nobody has signed up yet
