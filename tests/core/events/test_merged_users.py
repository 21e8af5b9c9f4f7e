"""A visitor who is merged into a member: in the log, in lists, and in the next training."""

import time
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import nearkin
from nearkin import Effect, Interactions
from nearkin.data.sharding import gathered, share_of
from nearkin.data.updates import NOTHING, START, Event
from nearkin.data.weighting import Weighting
from nearkin.errors import ConflictError, InputError
from nearkin.events import tables
from nearkin.events.database import Database
from nearkin.events.log import EventLog
from nearkin.events.training_log import merged
from nearkin.store import backup
from nearkin.store.store import Store
from nearkin.store.with_log import log_of
from news import TRAINED_HOURS, events, go_on, news
from ranks import on_ranks
from servers import publish, trained
from updates import Following, contents


@pytest.fixture(params=["sqlite", "postgres"])
def shop(request, tmp_path):
    url = request.getfixturevalue("postgres_url") if request.param == "postgres" else None
    folder = tmp_path / "store"
    publish(folder, trained())
    with closing(Database(folder, url)) as database:
        store = Store(folder)
        file = str(tmp_path / "backup.zip")
        yield SimpleNamespace(
            log=log_of(store.model(), database),
            back_up=lambda: backup.back_up(store, database, file),
            restore=lambda: backup.restore(file, store, database, force=True),
            history=lambda user: nearkin.load(folder, events=url).recommender.history(user),
        )


@pytest.fixture
def log(tmp_path):
    with closing(Database(tmp_path)) as database:
        yield EventLog(database, "default")


def stored_merges(log):
    with log.database.reading() as connection:
        return connection.execute(tables.merges.select()).all()


def test_earlier_and_later_events_of_a_visitor_are_the_members(shop):
    shop.log.record([Event("visitor", "i1"), Event("member", "i2")])
    assert shop.log.merge_users("visitor", "member")
    shop.log.record([Event("visitor", "i3")])
    assert shop.history("member") == shop.history("visitor") == ["i3", "i2", "i1"]


def test_a_merge_is_safe_to_repeat_in_either_direction(shop):
    shop.log.merge_users("visitor", "member")
    assert not shop.log.merge_users("visitor", "member")
    assert not shop.log.merge_users("member", "visitor")
    assert shop.log.since().merges.ids_of("visitor") == ["member", "visitor"]


def test_a_shared_computer_does_not_join_two_members(shop):
    shop.log.merge_users("visitor", "ann")
    with pytest.raises(ConflictError, match="already merged"):
        shop.log.merge_users("visitor", "bob")
    assert shop.log.since().merges.ids_of("bob") == ["bob"]


@pytest.mark.parametrize(
    ("source", "target", "cause"),
    [("", "ann", "source is empty"), ("ann", "", "target is empty"), ("ann", "ann", "the same")],
)
def test_a_merge_needs_two_ids(log, source, target, cause):
    with pytest.raises(InputError, match=cause):
        log.merge_users(source, target)


def test_a_chain_of_merges_reads_alike_in_steps_and_at_once(shop):
    read = NOTHING
    for source, target in ("a", "b"), ("b", "c"), ("d", "a"), ("c", "e"):
        shop.log.merge_users(source, target)
        read = shop.log.after_training(START, read)
    for merges in read.merges, shop.log.since().merges:
        assert merges.ids_of("a") == ["e", "a", "b", "d", "c"]
        assert merges.owners(["d", "x", "e", "b"]) == ["e", "x", "e", "e"]


def test_an_event_that_is_sent_again_after_the_login_is_a_duplicate(shop):
    shop.log.record([Event("visitor", "i1", id="click-1")])
    shop.log.merge_users("visitor", "member")
    assert shop.log.record([Event("member", "i1", id="click-1")]) == 0
    assert shop.log.record([Event("another", "i1", id="click-1")]) == 1


@pytest.mark.parametrize("named", ["member", "u1"])
def test_deleting_either_id_erases_both(shop, named):
    shop.log.record([Event("u1", "i1"), Event("member", "i2"), Event("other", "i3")])
    shop.log.merge_users("u1", "member")
    assert shop.log.delete_user(named) == 2
    assert [event.user for event in contents(shop.log).events] == ["other"]
    assert shop.history("member") == shop.history("u1") == []
    assert shop.log.deleted_among(["u1", "member", "other"]).keys() == {"u1", "member"}
    assert not stored_merges(shop.log)


def test_a_deletion_ends_the_merge_for_a_reader_that_has_met_it(log):
    log.merge_users("visitor", "ann")
    read = log.after_training(START)
    log.delete_user("ann")
    log.merge_users("visitor", "bob")
    merges = log.after_training(START, read).merges
    assert merges.ids_of("ann") == ["ann"]
    assert merges.ids_of("visitor") == ["bob", "visitor"]


def test_a_backup_holds_the_merges_but_brings_back_no_deleted_one(shop):
    shop.log.record([Event("visitor", "i1"), Event("guest", "i2")])
    shop.log.merge_users("visitor", "member")
    shop.log.merge_users("guest", "leaver")
    shop.back_up()
    shop.log.delete_user("leaver")
    shop.restore()
    assert shop.history("member") == ["i1"]
    assert [row.source for row in stored_merges(shop.log)] == ["visitor"]


def test_pruning_keeps_what_a_member_has_undone_of_their_visit(log):
    log.record([Event("visitor", "i1", time=1.0), Event("visitor", "i2", time=2.0)])
    log.merge_users("visitor", "member")
    log.record([Event("member", "i1", effect=Effect.UNDO)])
    log.drop_events(time.time(), log.head().mark, Weighting())
    assert [event.item for event in contents(log).events] == ["i1", "i1"]


def test_a_trained_visitor_brings_their_history_at_once(tmp_path):
    site = Following(trained(), tmp_path)
    alone = site.recommend("u1").items
    both = {*site.recommender.history("u2"), *site.recommender.history("u3")}
    site.log.merge_users("u1", "member")
    site.log.merge_users("u2", "u3")
    assert site.recommend("member").items == alone
    assert set(site.recommender.history("u3")) == both
    users = site.recommender.state.user_ids()
    assert {"u1", "u2", "u3", "member"} & set(users) == {"u3", "member"}
    assert not {"u1", "u2"} & set(site.audience("i1", 1000, include_seen=True).items)


def test_every_list_is_as_if_the_member_had_had_all_the_events(tmp_path):
    """Under a ranker that reads the live counters and pairs."""
    later = events(TRAINED_HOURS + 1, TRAINED_HOURS + 2)
    visit = [replace(event, user="visitor") for event in later[:4]]
    visit[3] = replace(visit[3], effect=Effect.DISLIKE)
    rest = [replace(later[4], user="u1"), replace(later[5], user="visitor")]

    def site_in(name):
        (tmp_path / name).mkdir()
        site = Following(news(), tmp_path / name)
        go_on(site.log, 1)
        return site

    logged_in = site_in("logged in")
    logged_in.log.record(visit)
    logged_in.recommend("visitor")
    logged_in.log.merge_users("visitor", "u1")
    logged_in.log.record(rest)
    always = site_in("always")
    always.log.record([replace(event, user="u1") for event in [*visit, *rest]])
    for user in "u1", "u2", None:
        assert logged_in.recommend(user, 20) == always.recommend(user, 20)
    assert logged_in.recommend("visitor", 20) == always.recommend("u1", 20)


def rows_of(data):
    users = [data.users[row] for row in data.user]
    return sorted(zip(users, [data.items[row] for row in data.item], data.time, strict=True))


def test_training_gives_the_member_the_visitors_rows_and_counts_each_once(log):
    data = Interactions.from_columns(["visitor", "member"], ["i1", "i2"], time=[1000.0, 2000.0])
    log.record([Event("visitor", "i2", time=2000.0), Event("visitor", "i3", time=3000.0)])
    log.merge_users("visitor", "member")
    taken = merged(data, log.since(ids=True))
    assert list(taken.users) == ["member"]
    assert [item for _, item, _ in rows_of(taken)] == ["i1", "i2", "i3"]


def test_a_merge_brings_back_no_row_of_a_deleted_user(log):
    data = Interactions.from_columns(["visitor", "member"], ["i1", "i2"], time=[1000.0, 2000.0])
    log.delete_user("visitor")
    log.merge_users("visitor", "member")
    assert rows_of(merged(data, log.since(ids=True))) == [("member", "i2", 2000.0)]


@pytest.mark.parametrize("has_baskets", [False, True])
def test_on_ranks_a_visitors_rows_move_to_the_members_rank(log, has_baskets):
    users = [f"u{number}" for number in range(12) for _ in range(2)]
    data = Interactions.from_columns(users, ["i1", "i2"] * 12, time=np.arange(24.0))
    if has_baskets:
        data = replace(data, basket=np.arange(24, dtype=np.int32) // 2)
    for number in range(1, 6):
        log.merge_users(f"u{number}", "u0")
    log.record([Event("u3", "i1", time=9000.0)])
    updates = log.since(ids=True)

    def taken(ranks):
        share = merged(share_of(data, ranks), NOTHING if ranks.rank else updates)
        return list(share.users), gathered(share)

    (first, whole), (second, _), (third, _) = on_ranks(3, taken)
    assert sorted(first + second + third) == list(whole.users)
    assert rows_of(whole) == rows_of(merged(data, updates))
    if has_baskets:
        members = whole.basket[(whole.user == whole.users.row("u0")) & (whole.basket >= 0)]
        assert np.unique(members, return_counts=True)[1].tolist() == [2] * 6
