"""The server under kills, overload, swaps and its limits. Each check works on a copy of the store.

python benchmarks/serving/faults.py kills STORE [--events POSTGRESQL_URL]
python benchmarks/serving/faults.py overload STORE    (needs h2load)
python benchmarks/serving/faults.py swaps STORE
python benchmarks/serving/faults.py waits STORE       (of 10,000 items or more)
"""

import argparse
import asyncio
import random
import re
import shutil
import subprocess
import tempfile
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import grpc
import numpy as np
import uvloop
from limits import requests_at_limits
from load import RECOMMEND, Server, ask, nearkin_server

import nearkin
from nearkin.plugin.registry import Registry
from nearkin.store.store import Store
from nearkin.store.with_log import open_log
from nearkin_proto import Client
from nearkin_proto.messages import event
from nearkin_proto.v1 import recommender_pb2 as pb

_BATCH = 5


def kills(store: Path, url: str | None) -> None:
    """Eight writers and a reader are at work each time that the server gets SIGKILL."""
    graph, acknowledged = nearkin.load(store).trained.graph, set()

    def write(client: Client) -> None:
        with suppress(grpc.RpcError):
            while True:
                user, item, batch = random.choice(graph.users), graph.items[0], uuid.uuid4().hex
                client.record_events([event(user, item, id=f"{batch}.{n}") for n in range(_BATCH)])
                acknowledged.add(batch)

    def read(client: Client) -> None:
        with suppress(grpc.RpcError):
            while True:
                client.recommend(random.choice(graph.users))

    flags = ["--events", url] if url else []
    for _ in range(20):
        with (
            nearkin_server(store, *flags) as server,
            Client(server.address) as client,
            ThreadPoolExecutor(9) as pool,
        ):
            before = len(acknowledged)
            for work in [read] + [write] * 8:
                pool.submit(work, client)
            time.sleep(random.uniform(0.3, 0.6))
            while len(acknowledged) == before:
                time.sleep(0.01)
            server.process.kill()
    with open_log(Store(store).model(), url) as log:
        ids = (block.table["id"].to_pylist() for block in log.since(ids=True).events)
        stored = Counter(id.split(".")[0] for block in ids for id in block)
    print(
        f"20 kills: {_BATCH * len(acknowledged):,} events acknowledged, "
        f"{_BATCH * len(acknowledged - stored.keys())} lost, "
        f"{sum(count != _BATCH for count in stored.values())} batches split"
    )


def overload(store: Path) -> None:
    """h2load offers twice what the server can answer. It cannot see statuses, so probes do."""
    users = list(nearkin.load(store).trained.graph.users)
    body = pb.RecommendRequest(user=users[0]).SerializeToString()
    (store / "body").write_bytes(b"\0" + len(body).to_bytes(4) + body)

    def h2load(server: Server, seconds: int, *flags: object) -> float:
        headers = "-H", "content-type: application/grpc", "-H", "te: trailers"
        command = "h2load", "-D", seconds, "-c", 4, "-d", store / "body", *headers, *flags
        url = f"http://{server.address}{RECOMMEND}"
        printed = subprocess.check_output([*map(str, command), url], text=True)
        return float(re.search(r"([\d.]+) req/s", printed)[1])

    def probe(client: Client) -> str:
        try:
            return f"OK with {len(client.recommend(users[0]).items)} items"
        except grpc.RpcError as error:
            return error.code().name

    with (
        nearkin_server(store) as server,
        Client(server.address) as client,
        ThreadPoolExecutor(128) as pool,
    ):
        capacity = h2load(server, 3, "-m", 64)
        print(f"It holds {capacity:,.0f} requests a second, in {server.memory():.0f} MiB.")
        flood = pool.submit(h2load, server, 15, "-m", 10_000, "--rps", 2 * capacity / 4)
        probes, memory = [], []
        while not flood.done():
            probes.append(pool.submit(probe, client))
            memory.append(server.memory())
            time.sleep(0.05)
        statuses = Counter(sent.result() for sent in probes)
        print(f"Offered twice that, it answered or refused {flood.result():,.0f} a second.")
        print(f"Probes: {dict(statuses)}\nMiB, every 2 s: {[round(m) for m in memory[::40]]}")
        after = ask(server, users, 1, 1.0)
        print(f"A second on: p50 {after.percentile(50):.1f} ms, {after.failures.total()} failed.")


def swaps(store: Path) -> None:
    """100 swaps between a version and its opposite, while eight callers ask."""
    stored, first = Store(store).model(), nearkin.load(store)
    score = first.trained.score
    queries = first.trained.queries(np.arange(len(first.trained.graph.users)))
    opposite = replace(score, match=replace(score.match, queries=-queries))
    second = replace(first, trained=replace(first.trained, score=opposite))
    models = {stored.live(): first, stored.add(second, Registry()): second}
    users = list(first.trained.graph.users)[:200]
    best = {
        (n, user): model.recommend(user).scores for n, model in models.items() for user in users
    }
    with (
        nearkin_server(store) as server,
        Client(server.address) as client,
        ThreadPoolExecutor(1) as pool,
    ):
        memory = []

        def swap() -> None:
            for turn in range(1, 101):
                version = list(models)[turn % 2]
                assert client.promote(version).serving == version
                memory.append(server.memory())

        swapping, versions, failed, mixed = pool.submit(swap), Counter(), 0, 0
        while not swapping.done():
            traffic = ask(server, users, 8, 1.0)
            failed += traffic.failures.total()
            for user, reply in traffic.parsed():
                versions[reply.version] += 1
                pairs = zip(reply.items, best[reply.version, user], strict=True)
                mixed += any(abs(item.score - score) > 1e-4 * abs(score) for item, score in pairs)
        swapping.result()
    print(f"100 swaps: replies by version {dict(versions)}, {failed} failed, {mixed} mixed")
    print(f"MiB, every 10 swaps: {[round(m) for m in memory[9::10]]}")


def waits(store: Path) -> None:
    """A bystander asks for one top 10 after another, while a request at its limits is served."""
    graph = nearkin.load(store).trained.graph
    users, items = list(graph.users), list(graph.items)
    plain = pb.RecommendRequest(user=users[1]).SerializeToString()

    async def measure(address: str, method: str, bodies: list[bytes]) -> tuple[float, float]:
        async with (
            grpc.aio.insecure_channel(address) as own,
            grpc.aio.insecure_channel(address, [("grpc.use_local_subchannel_pool", 1)]) as other,
        ):
            await asyncio.gather(own.channel_ready(), other.channel_ready())

            async def send() -> float:
                start = time.perf_counter()
                for body in bodies:
                    async for _ in other.unary_stream(f"/nearkin.v1.Recommender/{method}")(body):
                        pass
                seconds = time.perf_counter() - start
                await asyncio.sleep(0.3)  # a write's cost can come after its reply
                return seconds

            sending, recommend, worst = asyncio.create_task(send()), own.unary_unary(RECOMMEND), 0.0
            while not sending.done():
                start = time.perf_counter()
                await recommend(plain)
                worst = max(worst, time.perf_counter() - start)
            return sending.result(), worst

    print("| request | its own ms | a bystander's worst ms |\n|---|---|---|")
    with nearkin_server(store) as server:
        for title, method, messages in requests_at_limits(users, items):
            bodies = [message.SerializeToString() for message in messages]
            own, worst = uvloop.run(measure(server.address, method, bodies))
            print(f"| {title} | {1000 * own:,.0f} | {1000 * worst:,.0f} |", flush=True)


if __name__ == "__main__":
    checks = {check.__name__: check for check in (overload, swaps, waits)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["kills", *checks])
    parser.add_argument("store", type=Path)
    parser.add_argument("--events", metavar="URL", help="an empty PostgreSQL database, for kills")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(arguments.store, Path(folder, "store"))
        if arguments.check == "kills":
            kills(copy, arguments.events)
        else:
            checks[arguments.check](copy)
