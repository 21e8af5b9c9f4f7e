"""A real S3 server, SeaweedFS, private to the test run and on loopback alone."""

import json
import os
import shutil
import socket
import socketserver
import subprocess
import tempfile
import threading
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
from obstore.exceptions import BaseError
from obstore.store import S3Store

from ports import free_port
from servers import eventually

BUCKET = "tests"
KEY = "a-key"
SECRET = "a-secret-of-the-tests"
_INSTALLED = Path(__file__).parents[1] / ".venv" / "seaweedfs" / "bin"  # by `.ci/run`


def _program():
    if not (weed := shutil.which("weed") or shutil.which("weed", path=_INSTALLED)):
        missing = pytest.fail if os.environ.get("CI") else pytest.skip
        missing("SeaweedFS is not installed.")
    return weed


@contextmanager
def seaweedfs():
    """Gives the port of a server that has the bucket `BUCKET`."""
    weed = _program()
    ports = set()
    while len(ports) < 8:
        ports.add(free_port())
    names = [f"{s}.port{p}" for s in ("master", "volume", "filer", "s3") for p in ("", ".grpc")]
    port = dict(zip(names, ports, strict=True))
    credentials = [{"accessKey": KEY, "secretKey": SECRET}]
    identity = {"name": "tests", "credentials": credentials, "actions": ["Admin"]}
    with tempfile.TemporaryDirectory(prefix="seaweedfs-") as folder:
        Path(folder, "s3.json").write_text(json.dumps({"identities": [identity]}))
        command = [
            *(weed, "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"),
            *("-s3.config=s3.json", "-s3.port.iceberg=0", "-master.telemetry=false"),
            *("-master.peers=none", "-master.volumeSizeLimitMB=256", "-volume.max=100"),
            *("-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
            *(f"-{name}={number}" for name, number in port.items()),
        ]
        silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, cwd=folder, **silent) as server:
            try:
                eventually(lambda: _has_made_the_bucket(port["s3.port"]))
                # The second write can take many seconds, more than a small request waits.
                objects(port["s3.port"]).put("first", b"1")
                yield int(port["s3.port"])
            finally:
                server.kill()


def _has_made_the_bucket(port):
    """An admin's first write makes it."""
    with suppress(BaseError):
        return objects(port).put("first", b"1")


def objects(port, prefix=None):
    """The bucket as another program sees it."""
    return S3Store(
        BUCKET,
        prefix=prefix,
        endpoint=f"http://127.0.0.1:{port}",
        access_key_id=KEY,
        secret_access_key=SECRET,
        client_options={"allow_http": True},
        retry_config={"max_retries": 0},
    )


class Relay(socketserver.ThreadingTCPServer):
    """Stands before the server. A test may change what passes, and None cuts the connection."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self.port = port
        self.mend()

    def mend(self):
        self.request = self.reply = lambda data: data

    def cut(self):
        self.request = lambda data: None

    def finish_request(self, client, address):
        def carry(source, target, direction):
            with suppress(OSError):
                while (data := source.recv(1 << 16)) and (data := getattr(self, direction)(data)):
                    target.sendall(data)
            with suppress(OSError):
                target.shutdown(socket.SHUT_RDWR)

        with socket.create_connection(("127.0.0.1", self.port)) as server:
            for end in client, server:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=carry, args=(client, server, "request"), daemon=True).start()
            carry(server, client, "reply")


@pytest.fixture(scope="session")
def s3_port():
    with seaweedfs() as port:
        yield port


@pytest.fixture
def bucket(s3_port, tmp_path_factory, monkeypatch):
    """An empty place in the bucket, with the variables that lead there, and a cache of its own."""
    prefix = uuid.uuid4().hex
    cache = tmp_path_factory.mktemp("cache")
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    with Relay(s3_port) as relay:
        variables = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{relay.server_address[1]}",
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "NO_PROXY": "127.0.0.1",
            "NEARKIN_CACHE": str(cache),
            "NEARKIN_EVENTS": f"sqlite:///{tmp_path_factory.mktemp('log')}/events.sqlite",
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        for patience in "SECONDS_OF_RETRIES", "SECONDS_OF_PATIENT_RETRIES":
            monkeypatch.setattr(f"nearkin.bucket.{patience}", 0.3, raising=False)  # short outages
        threading.Thread(target=relay.serve_forever, args=(0.01,), daemon=True).start()
        url = f"s3://{BUCKET}/{prefix}"
        yield SimpleNamespace(url=url, objects=objects(s3_port, prefix), relay=relay, cache=cache)
        relay.shutdown()


@pytest.fixture(params=["folder", "bucket"])
def place(request, tmp_path):
    """An empty store of each kind, and the URL of its event log."""
    if request.param == "folder":
        return SimpleNamespace(location=tmp_path / "store", events=None)
    url = request.getfixturevalue("bucket").url
    return SimpleNamespace(location=url, events=os.environ["NEARKIN_EVENTS"])
