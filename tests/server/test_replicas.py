"""Several servers on one store and one PostgreSQL event log."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from threading import Event

import grpc

from nearkin.store.store import Store
from nearkin.store.with_log import open_log
from nearkin_proto import Client
from nearkin_proto.messages import event, item
from nearkin_proto.v1.recommender_pb2 import SOURCE_POPULAR
from postgres import postgres
from servers import eventually, ids, publish, refused, serve_program, serving, trained
from updates import contents


def test_what_one_replica_is_told_shows_on_the_other(store, postgres_url):
    with serving(store, events=postgres_url) as one, serving(store, events=postgres_url) as other:
        hidden, bought = ids(other.recommend("u1", 2))
        one.upsert_items([item(hidden, hidden=True)])
        one.record_events([event("u1", bought)])
        one.delete_user("u2")
        one.promote(publish(store, trained(seed=1)))
        eventually(lambda: other.recommend("u1").version == 2)
        eventually(lambda: not {hidden, bought} & set(ids(other.recommend("u1", 200))))
        eventually(lambda: other.recommend("u2").source == SOURCE_POPULAR)


def test_a_killed_replica_and_a_crashed_database_lose_no_acknowledged_event(store):
    acknowledged, batches, done = [], count(), Event()

    def write(client):
        while not done.is_set():
            batch = next(batches)
            try:
                client.record_events([event("u1", "i1", id=f"{batch}.{n}") for n in range(3)])
                acknowledged.append(batch)
            except grpc.RpcError:
                done.wait(0.05)

    def after_more_writes():
        so_far = len(acknowledged)
        eventually(lambda: len(acknowledged) > so_far + 30)

    with postgres(durable=True) as database, ThreadPoolExecutor(6) as pool:
        url = f"postgresql://{database.address}/postgres"
        with (
            serve_program(store, "--events", url) as doomed,
            serve_program(store, "--events", url) as survivor,
            Client(doomed.address, retries=0) as one,
            Client(survivor.address, retries=0) as other,
        ):
            writers = [pool.submit(write, client) for client in [one, other] * 3]
            try:
                after_more_writes()
                database.crash()
                with refused("UNAVAILABLE", "event log"):
                    other.record_events([event("u2", "i1")])
                assert [len(client.recommend("u1").items) for client in (one, other)] == [10, 10]
                database.start()
                after_more_writes()
                doomed.kill()
                after_more_writes()
            finally:
                done.set()
            for writer in writers:
                writer.result()
        with open_log(Store(store).model(), url) as log:
            stored = Counter(int(e.id.split(".")[0]) for e in contents(log).events)
    assert set(acknowledged) <= set(stored)
    assert set(stored.values()) == {3}
