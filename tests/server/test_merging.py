"""MergeUsers, and the recount that follows a merge or a deletion."""

import threading
from datetime import UTC, datetime

import pytest
from google.protobuf.json_format import MessageToDict

import nearkin
from command_runner import runner
from logs import planted, write_csv
from nearkin.live import state
from nearkin.store.store import Store
from nearkin_proto.messages import equal, event, user
from nearkin_proto.v1.recommender_pb2 import SOURCE_TRAINED
from nearkin_server.serving.write_stamp import WriteStamp
from news import TRAINED_HOURS, events, news
from servers import eventually, ids, publish, refused, serving, trained


def visit(id):
    return [event(id, "i3"), event(id, "i9"), event(id, "i15", effect="dislike")]


def test_a_merged_visitor_gets_the_list_of_one_who_had_it_all_on_every_worker(tmp_path):
    publish(tmp_path, trained())
    stamp = WriteStamp()
    with serving(tmp_path, stamp) as first, serving(tmp_path, stamp) as second:
        first.record_events([*visit("always"), event("always", "i21"), event("always", "i27")])
        first.record_events([*visit("visitor"), event("member", "i21")])
        assert not second.merge_users("visitor", "member").already_merged
        assert first.merge_users("visitor", "member").already_merged
        second.record_events([event("visitor", "i27")])
        expected = first.recommend("always", 20)
        for worker in first, second:
            assert worker.recommend("member", 20) == worker.recommend("visitor", 20) == expected
    with serving(tmp_path) as restarted:
        assert restarted.recommend("member", 20) == expected


def test_a_second_member_for_one_visitor_is_refused(tmp_path):
    publish(tmp_path, trained())
    with serving(tmp_path) as client:
        client.merge_users("visitor", "ann")
        with refused("FAILED_PRECONDITION", "already merged", "new id"):
            client.merge_users("visitor", "bob")
        with refused("INVALID_ARGUMENT", "target is empty"):
            client.merge_users("guest", "")


def test_the_next_training_passes_the_gate_and_equals_one_on_the_joined_data(tmp_path, capsys):
    run = runner(capsys)
    export = write_csv(planted(), tmp_path / "log.csv")
    members = {f"u{number}": f"m{number}" for number in range(100)}
    joined = tmp_path / "joined.csv"
    rows = (line.partition(",") for line in export.read_text().splitlines(keepends=True))
    joined.write_text("".join(members.get(id, id) + comma + rest for id, comma, rest in rows))
    method = "--method=spectral", "--set=dim=8"
    run("train", joined, *method, "--store", tmp_path / "always")

    store = tmp_path / "store"
    run("train", export, *method, "--store", store)
    assert "u0 is merged into m0" in run("merge-users", "u0", "m0", "--store", store)
    assert "already" in run("merge-users", "u0", "m0", "--store", store)
    with serving(store) as client:
        for visitor, member in members.items():
            client.merge_users(visitor, member)
    run("train", export, *method, "--no-warm-start", "--store", store)
    assert Store(store).model().live() == 2
    with serving(store) as client, serving(tmp_path / "always") as always:
        for id in "m7", "u7":
            reply = client.recommend(id)
            assert reply.source == SOURCE_TRAINED
            assert ids(reply) == ids(always.recommend("m7"))


@pytest.mark.parametrize("change", ["deletion", "merge"])
def test_no_request_waits_for_a_long_recount(change, tmp_path, monkeypatch):
    publish(tmp_path, news())
    may_recount = threading.Event()
    recounted = state.ServingState.recounted

    def slowly_recounted(self):
        assert may_recount.wait(120)
        return recounted(self)

    monkeypatch.setattr(state, "_FEW_ENTRIES", 0)
    monkeypatch.setattr(state.ServingState, "recounted", slowly_recounted)
    later = [
        event(one.user, one.item, time=datetime.fromtimestamp(one.time, UTC))
        for one in events(TRAINED_HOURS, TRAINED_HOURS + 1)
    ]
    reader = later[-10].user
    with serving(tmp_path) as client:
        client.record_events(later[:-3])
        own_list = ids(client.recommend(reader))
        if change == "deletion":
            client.delete_user(reader)
            assert ids(client.recommend(reader)) == ids(client.recommend()) != own_list
        else:
            client.merge_users(reader, "u1")
            assert client.recommend(reader) == client.recommend("u1")
        client.record_events(later[-3:])
        with serving(tmp_path) as restarted:
            expected = restarted.recommend("u1", 20)
        assert client.recommend("u1", 20) != expected
        may_recount.set()
        eventually(lambda: client.recommend("u1", 20) == expected)


def test_attributes_follow_a_merge_and_the_later_value_stays(tmp_path):
    publish(tmp_path, trained())
    with serving(tmp_path) as client:
        client.upsert_users([user("visitor", {"city": "Bonn", "device": "phone"})])
        client.upsert_users([user("member", {"city": "Köln", "plan": "gold"})])
        client.upsert_users([user("visitor", {"plan": "trial"})])
        client.merge_users("visitor", "member")
        client.upsert_users([user("visitor", {"age": 30})])
        record = client.get_user("visitor")
        assert record == client.get_user("member")
    assert (record.id, record.merged_ids) == ("member", ["visitor"])
    expected = {"city": "Köln", "device": "phone", "plan": "trial", "age": 30}
    assert MessageToDict(record)["attributes"] == expected
    with serving(tmp_path) as restarted:
        assert restarted.get_user("member") == record
        restarted.delete_user("member")
        for id in "member", "visitor":
            with refused("NOT_FOUND"):
                restarted.get_user(id)


def test_a_visitors_row_of_the_users_table_fills_the_members_gaps(tmp_path, capsys):
    run = runner(capsys)
    export = write_csv(planted(), tmp_path / "log.csv")
    table = tmp_path / "users.csv"
    table.write_text("user,city,plan\nu1,Bonn,trial\nu2,Köln,\nu3,Ulm,gold\nu4,Kiel,gold\n")
    store = tmp_path / "store"
    train = "train", export, "--users", table, "--method=popular", "--store", store
    run(*train)
    run("merge-users", "u1", "u2", "--store", store)
    run("merge-users", "u3", "member", "--store", store)
    at_once = nearkin.load(store)
    run(*train)
    retrained = nearkin.load(store)
    assert list(retrained.trained.user_table.items) == ["member", "u2", "u4"]
    for model in at_once, retrained:
        assert model.user_attributes("u2") == {"city": "Köln", "plan": "trial"}
        assert model.user_attributes("member") == {"city": "Ulm", "plan": "gold"}


def test_a_filter_on_users_reads_what_a_member_took_from_a_merged_row(tmp_path):
    table = tmp_path / "users.csv"
    table.write_text("user,city,plan\nu1,Bonn,trial\nu2,Köln,\nu3,Ulm,gold\nu4,Kiel,gold\n")
    publish(tmp_path / "store", nearkin.train(planted(), "als", users=table, dim=8))
    with serving(tmp_path / "store") as client:

        def audience(attribute, value):
            found = client.audience("i0", 1000, include_seen=True, filter=equal(attribute, value))
            return {one.id for one in found.users}

        client.merge_users("u1", "u2")
        client.merge_users("u3", "member")
        assert audience("plan", "trial") == {"u2"}
        assert audience("plan", "gold") == {"member", "u4"}
        assert audience("city", "Bonn") == set()
