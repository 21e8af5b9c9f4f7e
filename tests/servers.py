"""Real servers on loopback: in this process, which is quick, or as the `nearkin serve` program."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from functools import cache

import grpc
import pyarrow as pa
import pytest

import nearkin
from logs import planted
from nearkin import Catalog, Vocabulary
from nearkin.plugin.registry import Registry
from nearkin.store.store import Store
from nearkin_proto import Client
from nearkin_server.server import running
from nearkin_server.serving.write_stamp import WriteStamp
from nearkin_server.settings import Settings
from nearkin_server.workers import with_free_ports


@cache
def trained(seed=0):
    """A model of `planted`, whose item `iN` has the price N and the shelf `s{N % 6}`."""
    items = Vocabulary.encode([f"i{number}" for number in range(120)])[0]
    numbers = [int(item[1:]) for item in items]
    attributes = {"price": [float(n) for n in numbers], "shelf": [f"s{n % 6}" for n in numbers]}
    catalog = Catalog(items, pa.table(attributes))
    options = {"dim": 8, "sparse_weight": 0.1, "threads": 1}
    return nearkin.train(planted(seed=seed), "spectral", items=catalog, **options)


def publish(store, model, name="default"):
    stored = Store(store).model(name)
    version = stored.add(model, Registry())
    stored.promote(version)
    return version


@cache
def _loop():
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


@contextmanager
def serving(store, stamp=None, **settings):
    """A client, whose `address` and `url` are those of a server in this process."""
    settings = with_free_ports(Settings(store, **{"port": 0} | settings))
    server = running(settings, stamp or WriteStamp())
    asyncio.run_coroutine_threadsafe(server.__aenter__(), _loop()).result()
    try:
        with Client(settings.address, key=settings.access.keys.admin or "") as client:
            client.address, client.url = settings.address, settings.url
            yield client
    finally:
        asyncio.run_coroutine_threadsafe(server.__aexit__(None, None, None), _loop()).result()


def serve_command(store, *flags):
    return [sys.executable, "-m", "nearkin", "serve", "--store", str(store), *map(str, flags)]


@contextmanager
def serve_program(store, *flags):
    """The process of `nearkin serve`, with its `address`, once it listens."""
    command = serve_command(store, "--port", 0, *flags)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, process_group=0) as process:
        try:
            process.address = process.stdout.readline().split()[-1]
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def refused(code, *words):
    """Expects a call to fail with this status, and with these words in its message."""
    with pytest.raises(grpc.RpcError) as caught:
        yield
    assert caught.value.code().name == code, caught.value.details()
    for word in words:
        assert word in caught.value.details()


def eventually(condition, patience=120):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, "It did not come true."
        time.sleep(0.02)
    return value


def ids(reply):
    return [item.id for item in reply.items]
