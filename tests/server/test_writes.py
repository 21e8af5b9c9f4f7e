import math
from datetime import UTC, datetime
from itertools import count
from threading import Thread

import grpc
import pytest

from logs import planted, write_csv
from nearkin.store.store import Store
from nearkin.store.with_log import open_log
from nearkin_proto import Client
from nearkin_proto.messages import equal, event, item
from nearkin_proto.v1 import recommender_pb2 as pb
from nearkin_server.serving.write_stamp import WriteStamp
from servers import eventually, ids, publish, refused, serve_program, serving, trained
from updates import contents


def logged(store, url=None):
    with open_log(Store(store).model(), url) as log:
        return contents(log)


def test_the_next_request_to_any_worker_reflects_an_event(store):
    stamp = WriteStamp()
    with serving(store, stamp) as one, serving(store, stamp) as other:
        for _ in range(20):
            best = ids(other.recommend("u1"))[0]
            one.record_events([event("u1", best)])
            assert best not in ids(other.recommend("u1"))


def test_a_retried_batch_is_stored_once(client, store):
    time = datetime(2024, 3, 8, tzinfo=UTC)
    events = [event("new", "i1", 2, type="buy", time=time, id="e1"), event("new", "i7", id="e2")]
    first, again = client.record_events(events), client.record_events(events)
    assert (first.recorded, again.recorded, again.duplicates) == (2, 0, 2)
    assert [(e.weight, e.type) for e in logged(store).events] == [(2, "buy"), (1, None)]
    assert logged(store).events[0].time == time.timestamp()
    assert client.recommend("new").source == pb.SOURCE_FOLDED_IN


def test_a_new_item_is_recommended_from_its_first_events(client):
    client.upsert_items([item("novel", {"shelf": "s0", "tags": ["new", "sale"]})])
    client.record_events([event(f"u{number}", "novel") for number in range(6, 120, 6)])
    assert "novel" in ids(client.recommend("u0", 15))
    assert "novel" not in ids(client.recommend("u1", 15))
    assert ids(client.recommend("u0", filter=equal("tags", "sale"))) == ["novel"]


def test_hidden_items_and_deleted_users_outlast_swaps_and_restarts(store):
    def check(client):
        lists = (
            client.recommend("u2", 200),
            client.recommend(k=200),
            client.similar_items("i1", 200),
        )
        assert not any("i7" in ids(reply) for reply in lists)
        assert client.recommend("u1").source == pb.SOURCE_POPULAR
        assert not client.get_vectors(users=["u1"]).users

    with serving(store) as client:
        client.record_events([event("u1", "i1")])
        client.upsert_items([item("i7", hidden=True)])
        assert client.delete_user("u1").events_erased == 1
        check(client)
        client.promote(publish(store, trained(seed=1)))
        check(client)
        client.rollback()
        check(client)
    with serving(store) as client:
        check(client)


def test_a_bad_write_is_refused_by_its_field_and_stores_nothing(client, store):
    late = pb.Event(user="u1", item="i1", time={"seconds": 1_700_000_000_000})
    for bad, field in (event("u1", "i1", math.nan), "weight"), (late, "time"):
        with refused("INVALID_ARGUMENT", f"events[1].{field}"):
            client.record_events([event("u1", "i1"), bad])
    with refused("INVALID_ARGUMENT", "events has 10,001"):
        client.record_events([event("u1", "i1")] * 10_001)
    for attributes in {"price": "cheap"}, {"shelf": 1}, {"sizes": [1, 2]}, {"new": {"a": 1}}:
        with refused("INVALID_ARGUMENT", f"items[1].attributes.{next(iter(attributes))}"):
            client.upsert_items([item("i1", hidden=True), item("i2", attributes)])
    with refused("INVALID_ARGUMENT", "user is empty"):
        client.delete_user("")
    assert not logged(store)


def test_a_kill_under_load_loses_no_acknowledged_event_and_splits_no_batch(store):
    acknowledged, batches = [], count()

    def write(client):
        with pytest.raises(grpc.RpcError):  # noqa: PT012
            for batch in batches:
                client.record_events([event("u1", "i1", id=f"{batch}.{n}") for n in range(3)])
                acknowledged.append(batch)

    with serve_program(store) as server, Client(server.address) as client:
        writers = [Thread(target=write, args=(client,)) for _ in range(4)]
        for writer in writers:
            writer.start()
        eventually(lambda: len(acknowledged) > 30)
        server.kill()
        for writer in writers:
            writer.join()
    stored = [int(event.id.split(".")[0]) for event in logged(store).events]
    assert set(acknowledged) <= set(stored)
    assert len(stored) == 3 * len(set(stored))


def test_a_dislike_and_an_undo_outlast_workers_restarts_retraining_and_rollback(store, tmp_path):
    had = trained().recommender.history("u1")[0]
    disliked = trained().recommend("u1").items[0]

    def check(client):
        assert disliked not in ids(client.recommend("u1", 200, include_seen=True))
        assert had in ids(client.recommend("u1", 200))

    stamp = WriteStamp()
    with serving(store, stamp) as one, serving(store, stamp) as other:
        assert had not in ids(other.recommend("u1", 200))
        one.record_events(
            [event("u1", disliked, effect="dislike"), event("u1", had, effect="undo")]
        )
        check(other)
    with serving(store) as client:
        check(client)
        data = client.upload(write_csv(planted(), tmp_path / "log.csv"))
        client.train(data, "als", options={"dim": 8}, force=True)
        assert client.recommend("u1").version == 2
        check(client)
        client.rollback()
        check(client)
        client.promote(2)
        client.record_events([event("u1 ", disliked, effect="undo")])
        assert disliked in ids(client.recommend("u1", 200))
