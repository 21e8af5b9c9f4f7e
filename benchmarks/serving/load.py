"""Starts servers, and puts them under load."""

import asyncio
import socket
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path

import grpc
import numpy as np
import psutil
import uvloop

from nearkin_proto.v1 import recommender_pb2 as pb

RECOMMEND = "/nearkin.v1.Recommender/Recommend"
HEALTH = "/grpc.health.v1.Health/Check"
Who = str | tuple[str, ...]  # a user, or an anonymous session
TOP_10 = pb.RecommendRequest(k=10)


@dataclass(frozen=True)
class Server:
    process: psutil.Process
    address: str

    def cpu(self) -> float:
        """Seconds so far, of all its threads."""
        if sys.platform == "linux":  # the process's own clock, which is exact
            return time.clock_gettime(~self.process.pid << 3 | 2)
        return sum(self.process.cpu_times()[:2])

    def memory(self) -> float:
        """Resident MiB."""
        return self.process.memory_info().rss / 2**20


@contextmanager
def started(*arguments: object) -> Iterator[Server]:
    """A Python program whose first line of output ends with its address."""
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Server(psutil.Process(process.pid), process.stdout.readline().split()[-1])
        finally:
            process.kill()


def nearkin_server(store: Path, *flags: object):
    return started("-m", "nearkin", "serve", "--port", 0, "--store", store, *flags)


@dataclass
class Traffic:
    seconds: float = 0.0
    replies: list[tuple[Who, bytes]] = field(default_factory=list)  # with their users
    latencies: list[float] = field(default_factory=list)  # of those
    failures: Counter[str] = field(default_factory=Counter)

    def percentile(self, percent: float) -> float:
        """In milliseconds."""
        return 1000 * float(np.percentile(self.latencies, percent))

    def parsed(self, most: int | None = None) -> list[tuple[Who, pb.RecommendResponse]]:
        step = max(len(self.replies) // most, 1) if most else 1
        return [(user, pb.RecommendResponse.FromString(r)) for user, r in self.replies[::step]]


def asker(who: Who) -> dict[str, object]:
    return {"user": who} if isinstance(who, str) else {"history": who}


def body_of(who: Who, like: pb.RecommendRequest) -> bytes:
    """Two messages in a row read as one with the fields of both."""
    return pb.RecommendRequest(**asker(who)).SerializeToString() + like.SerializeToString()


def ask(
    server: Server,
    users: Sequence[Who],
    callers: int,
    seconds: float,
    path: str = RECOMMEND,
    like: pb.RecommendRequest = TOP_10,
) -> Traffic:
    """Each caller asks for the next user's list as soon as it has an answer."""
    bodies = cycle((user, body_of(user, like)) for user in users)
    traffic = Traffic()

    async def call(recommend: grpc.aio.UnaryUnaryMultiCallable, until: float) -> None:
        while (start := time.perf_counter()) < until:
            user, body = next(bodies)
            try:
                traffic.replies.append((user, await recommend(body)))
                traffic.latencies.append(time.perf_counter() - start)
            except grpc.aio.AioRpcError as error:
                traffic.failures[error.code().name] += 1

    async def call_all() -> None:
        async with grpc.aio.insecure_channel(server.address) as channel:
            await channel.channel_ready()
            recommend, start = channel.unary_unary(path), time.perf_counter()
            await asyncio.gather(*(call(recommend, start + seconds) for _ in range(callers)))
            traffic.seconds = time.perf_counter() - start

    uvloop.run(call_all())
    return traffic


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
