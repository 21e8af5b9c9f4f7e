import asyncio
import signal
import socket
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from logs import planted, write_csv
from nearkin_proto import AsyncClient, Client, connection
from nearkin_proto.messages import event, item
from nearkin_proto.v1.models_pb2_grpc import ModelsStub
from servers import ids, publish, refused, serve_program, serving, trained
from web import ADMIN_KEY, KEYED, QUERY_KEY


class Flaky(grpc.GenericRpcHandler):
    """Fails the first two calls of each method. Score never answers."""

    def __init__(self):
        self.calls, self.code, self.over = Counter(), grpc.StatusCode.UNAVAILABLE, threading.Event()

    def service(self, details):
        name = details.method.rpartition("/")[2]

        def answer(request, context):
            self.calls[name] += 1
            if name == "Score":
                self.over.wait()
            if self.calls[name] <= 2:
                context.abort(self.code, "Not now.")
            return b""

        return grpc.unary_unary_rpc_method_handler(answer)


@pytest.fixture
def flaky():
    handler = Flaky()
    server = grpc.server(ThreadPoolExecutor(4), [handler])
    handler.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    yield handler
    handler.over.set()
    server.stop(0)


def test_only_calls_that_are_safe_to_repeat_are_retried(flaky):
    with Client(flaky.address) as client:
        client.recommend("u1")
        with refused("UNAVAILABLE"):
            client.rollback()
        with refused("UNAVAILABLE"):
            client.record_events([event("u1", "i1", id="a"), event("u1", "i2")])
        assert flaky.calls == {"Recommend": 3, "Rollback": 1, "RecordEvents": 1}
        client.record_events([event("u1", "i1", id="a")])
        assert flaky.calls["RecordEvents"] == 3


def test_a_full_queue_is_not_retried(flaky):
    flaky.code = grpc.StatusCode.RESOURCE_EXHAUSTED
    with Client(flaky.address) as client, refused("RESOURCE_EXHAUSTED"):
        client.recommend("u1")
    assert flaky.calls == {"Recommend": 1}


def test_a_call_ends_at_its_deadline(flaky):
    with Client(flaky.address, timeout=0.05) as client, refused("DEADLINE_EXCEEDED"):
        client.score("u1", ["i1"])
    with Client(flaky.address, timeout=None) as client:
        with refused("DEADLINE_EXCEEDED"):
            client.within(0.05).score("u1", ["i1"])
        assert client.timeout is None


def test_the_async_client_retries_and_keeps_deadlines(flaky):
    async def run():
        async with AsyncClient(flaky.address) as client:
            await client.recommend("u1")
            with refused("DEADLINE_EXCEEDED"):
                await client.within(0.05).score("u1", ["i1"])

    asyncio.run(run())
    assert flaky.calls["Recommend"] == 3


def test_the_async_client_answers_as_its_twin_does(tmp_path, monkeypatch):
    publish(tmp_path, trained())
    log = write_csv(planted(), tmp_path / "log.csv")
    monkeypatch.setenv("NEARKIN_API_KEY", ADMIN_KEY)

    async def compare(twin):
        async with AsyncClient(twin.address) as client:
            assert await client.recommend("u1", 5) == twin.recommend("u1", 5)
            batch = [ids(reply) async for reply in client.recommend_batch(["u1", "u2"])]
            assert batch == [ids(twin.recommend(user)) for user in ("u1", "u2")]
            users = [f"u{number}" for number in range(200)]
            assert await client.get_vectors(users=users) == twin.get_vectors(users=users)
            assert await client.upload(log) == twin.upload(log)
        async with AsyncClient(twin.address, key=QUERY_KEY) as client:
            assert (await client.record_events([event("u1", "i1")])).recorded == 1
            with refused("PERMISSION_DENIED"):
                await client.upsert_items([item("i1", hidden=True)])

    with serving(tmp_path, access=KEYED) as twin:
        asyncio.run(compare(twin))
    public = ({name for name in dir(kind) if name[0] != "_"} for kind in (Client, AsyncClient))
    assert next(public) == next(public)


def test_only_calls_to_other_machines_go_through_a_proxy(flaky, monkeypatch):
    port = flaky.address.partition(":")[2]
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        for name in "grpc_proxy", "no_grpc_proxy", "no_proxy":
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        for host in "127.0.0.1", "localhost", "dns:///LOCALHOST", "ipv4:127.0.0.1":
            with Client(f"{host}:{port}") as client:
                client.recommend("u1")
        with Client("recs.invalid:1") as client:
            call = client.recommend_batch(["u1"])
            with proxy.accept()[0] as tunnel:
                assert tunnel.recv(100).startswith(b"CONNECT recs.invalid:1 ")
            call.cancel()


def test_pings_are_welcome_and_end_a_call_to_a_frozen_server(tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "_PING", 1000)
    over = threading.Event()

    def silence():
        over.wait()
        yield from ()

    with serve_program(tmp_path) as server, Client(server.address) as client:
        eager = [("grpc.keepalive_time_ms", 100), ("grpc.http2.max_pings_without_data", 0)]
        with grpc.insecure_channel(server.address, eager) as channel:
            calls = [stub.Upload.future(silence()) for stub in (client.models, ModelsStub(channel))]
            try:
                time.sleep(1.5)  # by default, a server hangs up at the third ping
                assert not any(call.done() for call in calls)
                server.send_signal(signal.SIGSTOP)
                with refused("UNAVAILABLE"):
                    calls[0].result(60)
            finally:
                over.set()
